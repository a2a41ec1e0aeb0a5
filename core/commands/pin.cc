#include "core/commands/pin.h"

#include "core/base/escape.h"
#include "core/commands/project_names.h"
#include "core/holds/holds.h"
#include "core/items/storage_view.h"
#include "core/layouts/layouts.h"
#include "core/locations/lookup.h"
#include "core/runs/located_run.h"
#include "core/runs/renames.h"
#include "core/runs/tracked.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

// A TensorFlow checkpoint is named by a prefix that is no file, so its first file is pinned
// instead.
ResolvedLocation place_to_pin(Context& context, const std::string& location) {
  ResolvedLocation place = look_up(context, location, Prefer::kItem).place;
  refuse_name_in_current_folder(context, location, place.path);
  if (place.status || place.why_absent) return place;
  const StorageView view(context);
  const std::optional<FoundCheckpoint> save = Layouts(view, context.settings).find_save(place.path);
  return save ? place_at(context, join(save->folder, save->members.front())) : place;
}

}  // namespace

PinResult pin_location(Context& context, const std::string& location) {
  const ResolvedLocation place = place_to_pin(context, location);
  if (!place.status) throw place.absence();
  const Tier* tier = context.tier_of(place.path);
  if (tier != nullptr && place.path == context.root_of(*tier)) {
    throw Error(
        Failure::kUsage, "cannot pin the whole tier " + tier->name,
        "to keep all of it, set 'tiers." + tier->name + ".auto_remove' to false in your settings");
  }
  // Other members look for pins only in the tiers that they share.
  if (!context.is_mine(*place.status) && place.status->owner != 0 &&
      (tier == nullptr || !TierState(context, place.path).is_shared())) {
    const std::string owner = user_name(place.status->owner);
    throw Error(Failure::kDenied,
                "cannot pin " + place.path + ": it belongs to " + owner +
                    ", whose sweep cannot see your pins outside a shared tier",
                "ask " + owner + " to pin it, or make your own copy: stage promote " +
                    shell_quote(place.path));
  }
  follow_renames_around(context, place.path);
  PinResult result{place.path, pin(context, place.path)};
  context.update_records("prepare to follow renames of " + place.path, [&] {
    Anchors(context).add(place.path);
    // Opening the run records samples of its checkpoints, which identify it after a move to another
    // file system.
    const LocatedRun run(context, place.path, {.remember = Remember::kAll});
  });
  // A removal renames first and looks for pins second. So if the path is still there, it is safe.
  if (!context.disk.status_of(place.path)) {
    throw Error(Failure::kNotFound, place.path + " was removed while it was being pinned",
                "look for it in the trash with: stage restore");
  }
  if (tier != nullptr && tier->purge_after && !is_tracked(context, place.path)) {
    context.reporter.warn(
        "a pin does not stop the site's purge; to have it copied to safety, run: stage track " +
        shell_quote(place.is_folder() ? place.path : parent_of(place.path)));
  }
  return result;
}

PinResult unpin_location(Context& context, const std::string& location) {
  refuse_project_name(context, location, "unpin");
  const ResolvedLocation place = place_to_pin(context, location);
  follow_renames_around(context, place.path);
  PinResult result{place.path, unpin(context, place.path)};
  if (!result.has_changed && !place.status) throw place.absence();
  const std::string hold =
      context.dry_run ? "" : HoldIndex(context).on(place.path, "", Remover::kPerson);
  if (!hold.empty()) context.reporter.warn(place.path + " is still protected: " + hold);
  return result;
}

}  // namespace stage
