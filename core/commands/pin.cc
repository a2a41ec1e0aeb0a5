#include "core/commands/pin.h"

#include "core/commands/project_names.h"
#include "core/holds/holds.h"
#include "core/layouts/layouts.h"
#include "core/lifecycle/tracked.h"
#include "core/places/lookup.h"
#include "core/runs/storage_view.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

// A TensorFlow checkpoint is named by a prefix that is no file.
Place place_to_pin(Context& context, const std::string& location) {
  Place place = look_up(context, location, Prefer::kItem).place;
  if (place.status || place.why_absent) return place;
  const StorageView view(context);
  const std::optional<Save> save = Layouts(view, context.settings).find_save(place.path);
  return save ? place_at(context, join(save->folder, save->members.front())) : place;
}

}  // namespace

Pinning pin_location(Context& context, const std::string& location) {
  const Place place = place_to_pin(context, location);
  if (!place.status) throw place.absence();
  const Tier* tier = context.tier_of(place.path);
  if (tier != nullptr && place.path == context.root_of(*tier)) {
    throw Error(Failure::kUsage, "cannot pin the whole tier " + tier->name,
                "set tiers." + tier->name + ".auto_remove to false");
  }
  Pinning result{place.path, pin(context, place.path)};
  // Whoever removes something looks for pins after renaming it.
  if (!context.disk.status_of(place.path)) {
    throw Error(Failure::kNotFound, place.path + " was removed while it was being pinned",
                "look for it with: stage restore");
  }
  if (tier != nullptr && tier->purge_after &&
      tracked_holding(read_tracked(context), place.path) == nullptr) {
    context.reporter.warn("a pin does not stop the site's purge; to have it rescued: stage track " +
                          shell_quote(place.is_folder() ? place.path : parent_of(place.path)));
  }
  return result;
}

Pinning unpin_location(Context& context, const std::string& location) {
  refuse_project_name(context, location, "unpin");
  const Place place = place_to_pin(context, location);
  Pinning result{place.path, unpin(context, place.path)};
  if (!result.has_changed && !place.status) throw place.absence();
  const std::string hold =
      context.dry_run ? "" : Holds(context).on(place.path, "", Remover::kPerson);
  if (!hold.empty()) context.reporter.warn(place.path + " still stays: " + hold);
  return result;
}

}  // namespace stage
