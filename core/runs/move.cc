#include "core/runs/move.h"

#include <algorithm>

#include "core/holds/holds.h"
#include "core/items/durability.h"
#include "core/places/hub_cache.h"
#include "core/runs/snapshot.h"
#include "core/space/copies.h"
#include "core/text.h"
#include "io/nfs.h"
#include "io/path.h"
#include "io/tree.h"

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
    throw Error(
        Failure::kUsage,
        "cannot move " + path + ": it is part of the item " + above + ", which never changes",
        "leave out --move, or move the whole item");
  }
}

// No copy takes what is named like stage's own state. Only an item's is of no use without it.
void check_holds_only_payload(Context& context, const std::string& path,
                              const std::string& known_as) {
  if (context.disk.status_of(path).value_or(FileStatus{}).type != FileType::kFolder) return;
  walk(context.disk.open_folder(path), context.depth(), [&](const WalkEntry& found) {
    if (!is_state(found.path, found.status.type)) return true;
    const bool is_an_items = found.path == kStateFolder &&
                             context.disk.status_of(join(join(path, kStateFolder), kManifestFile));
    if (is_an_items || is_deleted_but_open(found.name)) return false;
    throw Error(Failure::kUsage,
                "cannot move " + known_as + ": " + found.path +
                    " is named like stage's own files, which no copy takes",
                "rename or remove it, or leave out --move");
  });
}

}  // namespace

// Outside the tiers the trash lies beside the run, never in it.
Trash Mover::trash() const {
  return {context_, context_.tier_of(run_) != nullptr ? run_ : parent_of(run_)};
}

void Mover::check_destinations(const std::vector<std::string>& folders) const {
  if (std::ranges::any_of(folders,
                          [&](const auto& folder) { return is_lasting_place(context_, folder); }))
    return;
  throw Error(Failure::kUsage,
              "--move needs a copy that lasts, and " + folders.front() +
                  " is in a cache, or not on a tier that is known to",
              "add --to work, or leave out --move");
}

void Mover::check_may_take(const std::string& folder, const std::vector<std::string>& names) const {
  const std::vector<std::string> paths = member_paths(folder, names);
  for (const std::string& path : paths) check_is_movable(path);
  check_not_held(paths);
}

void Mover::check_is_movable(const std::string& path) const {
  for (const Tier& tier : context_.settings.tiers) {
    if (!is_within(context_.root_of(tier), path)) continue;
    throw Error(Failure::kUsage,
                "cannot move " + path + ": the tier " + tier.name + " would go with it",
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
  check_holds_only_payload(context_, path, path);
}

void Mover::check_not_held(const std::vector<std::string>& paths) const {
  Holds holds(context_);
  for (const std::string& path : paths) {
    if (const std::string hold = holds.on(path, "", Remover::kPerson); !hold.empty())
      throw Error(Failure::kUsage, "cannot move " + path + ": " + hold, "leave out --move");
  }
}

void Mover::recover() const { History(context_).perform(trash().plan_recovery(run_)); }

void Mover::take_away(const SourceSpec& spec, const std::string& folder,
                      const std::vector<std::string>& names, const std::vector<Outcome>& copies,
                      const std::vector<FarCopy>& far_copies) const {
  const std::vector<std::string> paths = member_paths(folder, names);
  const std::uint64_t before = usage_now(context_, paths).fingerprint;
  check_copies_hold(spec, copies, far_copies);
  try {
    trash().take(paths, Fate::kDeleted, [&](const std::vector<std::string>& now_at) {
      if (usage_now(context_, now_at).fingerprint != before) throw ChangedError(spec.path);
      for (std::size_t i = 0; i < paths.size(); ++i)
        check_holds_only_payload(context_, now_at[i], paths[i]);
      check_not_held(paths);
      for (const Outcome& copy : copies) {
        Item item = Item::open(context_, copy.item);
        const Reading reading = item.is_mine() ? Reading::kAsNeeded : Reading::kEverything;
        if (!item.inspect(reading).identical()) throw ChangedError(copy.item);
        make_durable(context_, copy.item);
      }
      for (const FarCopy& copy : far_copies) {
        if (!copy.is_as_read()) throw ChangedError(copy.location);
      }
    });
  } catch (const Error& error) {
    if (!context_.disk.status_of(paths.front())) throw;
    const std::string& copy = copies.empty() ? far_copies.front().location : copies.front().item;
    throw Error(error.failure(),
                "promoted " + spec.path + " to " + copy + ", but left it in place: " + error.what(),
                error.remedy());
  }
}

// Links are followed here, from the source's own place.
void Mover::check_copies_hold(const SourceSpec& spec, const std::vector<Outcome>& copies,
                              const std::vector<FarCopy>& far_copies) const {
  const auto changed_since = [&](const std::string& copy) {
    return Error(Failure::kDamaged,
                 spec.path + " has changed since it was copied to " + copy + ", so it stays",
                 "run the command again");
  };
  Source source(context_, spec);
  for (const Outcome& copy : copies) {
    source.check_apart_from(copy.item);
    Item item = Item::open(context_, copy.item);
    if (item.is_mine()) item.recall(source.contents());  // A teammate's stamps prove nothing.
    source.listing().hash(compare(item.contents(), source.contents()).unread, {});
    if (!compare(item.contents(), source.contents()).identical()) throw changed_since(copy.item);
  }
  for (const FarCopy& copy : far_copies) {
    if (!copy.holds(source)) throw changed_since(copy.location);
  }
}

}  // namespace stage
