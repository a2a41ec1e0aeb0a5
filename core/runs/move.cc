#include "core/runs/move.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/items/item_records.h"
#include "core/items/snapshot.h"
#include "core/locations/hub_cache.h"
#include "core/records/history.h"
#include "core/removal/remove.h"
#include "core/removal/trash.h"
#include "io/base/path.h"
#include "io/fs/nfs.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

std::vector<std::string> member_paths(const std::string& folder, std::vector<std::string> names) {
  for (std::string& name : names) name = join(folder, name);
  return names;
}

void check_is_no_part_of_an_item(Context& context, const std::string& path) {
  for (std::string above = parent_of(path); above != "/"; above = parent_of(above)) {
    const std::optional<Item> item = Item::find_usable(context, above);
    // A user's own copy of an item has a manifest too, but no record.
    if (!item || !item->is_immutable() || !Records(context, above).item_at(above)) continue;
    throw Error(Failure::kUsage,
                "cannot move " + path + ": it is part of the staged copy " + above +
                    ", which never changes",
                "leave out --move, or move the whole copy");
  }
}

// Refuses before the copy what the proof would refuse after it: entries that no copy takes. An
// item's own state folder may go, since the copy gets a new one.
void check_holds_only_payload(Context& context, const std::string& path) {
  if (context.disk.status_of(path).value_or(FileStatus{}).type != FileType::kFolder) return;
  walk(context.disk.open_folder(path), context.depth(), [&](const WalkEntry& found) {
    const bool is_special = found.status.type == FileType::kSpecial;
    if (!is_special && !is_state(found.path, found.status.type)) return true;
    const bool is_an_items = found.path == kStateFolder &&
                             context.disk.status_of(join(join(path, kStateFolder), kManifestFile));
    if (is_an_items || is_deleted_but_open(found.name)) return false;
    if (found.name.starts_with(kUserStatePrefix) && found.status.type == FileType::kFolder) {
      throw Error(
          Failure::kUsage,
          "cannot move " + path + ": " + found.path + " holds stage's trash or its own files",
          "move the folders in it one by one, or leave out --move");
    }
    throw Error(
        Failure::kUsage,
        "cannot move " + path + ": " + found.path +
            (is_special ? " is a socket, FIFO or device" : " is named like stage's own files") +
            ", which stage does not copy",
        "leave out --move, or move that file elsewhere first");
  });
}

}  // namespace

// Outside the tiers the trash lies beside the run, never in it.
std::string Mover::place_of_trash() const {
  return context_.tier_of(run_) != nullptr ? run_ : parent_of(run_);
}

void Mover::check_destinations(const std::vector<std::string>& folders) const {
  if (std::ranges::any_of(folders,
                          [&](const auto& folder) { return is_lasting_place(context_, folder); }))
    return;
  if (const Tier* tier = context_.tier_of(folders.front()); is_ending(context_, tier)) {
    throw Error(Failure::kUsage, "--move needs a permanent destination, but " + describe_end(*tier),
                "choose a permanent tier with --to, or leave out --move");
  }
  throw Error(Failure::kUsage,
              "--move needs a permanent destination, but " + folders.front() +
                  " is in a cache, or may be purged",
              "add --to work, or leave out --move");
}

void Mover::check_may_take(const std::string& folder, const std::vector<std::string>& names) const {
  HoldIndex holds(context_);
  for (const std::string& path : member_paths(folder, names)) {
    check_is_movable(path);
    if (const std::string hold = holds.on(path, "", Remover::kPerson); !hold.empty())
      throw Error(Failure::kUsage, "cannot move " + path + ": " + hold, "leave out --move");
  }
}

void Mover::check_is_movable(const std::string& path) const {
  for (const Tier& tier : context_.settings.tiers) {
    if (!is_within(context_.root_of(tier), path)) continue;
    throw Error(Failure::kUsage, "cannot move " + path + ": it holds the whole tier " + tier.name,
                "leave out --move");
  }
  if (hub_repository_holding(path)) {
    throw Error(Failure::kUsage, "cannot move " + path + " out of its download cache",
                "leave out --move");
  }
  const std::optional<FileStatus> status = context_.disk.status_of(path);
  if (status && !context_.is_mine(*status)) {
    throw Error(Failure::kDenied,
                "only its owner " + user_name(status->owner) + " can move " + path,
                "leave out --move");
  }
  check_is_no_part_of_an_item(context_, path);
  check_holds_only_payload(context_, path);
}

void Mover::recover() const {
  History(context_).perform(Trash(context_, place_of_trash()).plan_recovery(run_));
}

void Mover::take_away(const SourceSpec& spec, const std::string& folder,
                      const std::vector<std::string>& names,
                      const std::vector<std::shared_ptr<ItemCopy>>& copies) const {
  const std::vector<std::string> paths = member_paths(folder, names);
  const Removable what{
      .paths = paths, .state = state_now(context_, paths), .trash_of = place_of_trash()};
  Source source(context_, spec);
  for (const std::shared_ptr<ItemCopy>& copy : copies) source.check_apart_from(copy->location());
  const auto is_left_out = [&](const std::string& path) { return spec.is_dropped_leftover(path); };
  const CopyProof proof =
      CopyProof::of_source(context_, {spec.path, spec.root, spec.names.empty(), paths, is_left_out},
                           source.listing(), copies);
  try {
    HoldIndex holds(context_);
    remove(context_, holds, what, UserCommand{.proof = proof});
  } catch (const StaleCopy&) {
    throw;
  } catch (const Error& error) {
    if (!context_.disk.status_of(paths.front())) throw;
    throw error.as_cause_of("promoted " + spec.path + " to " + proof.copy() +
                            ", but left it in place");
  }
}

}  // namespace stage
