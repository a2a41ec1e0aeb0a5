#include "core/lifecycle/pruning.h"

#include <algorithm>

#include "core/items/durability.h"
#include "core/lifecycle/verdicts.h"
#include "core/trash/trash.h"
#include "io/path.h"

namespace stage {
namespace {

Fate fate_in(Context& context, const std::string& path) {
  return context.tier_of(path)->keep_trash.count() > 0 ? Fate::kDropped : Fate::kDeleted;
}

// What was kept in its place may have gone since the plan was made.
void check_essentials(Context& context, const Series& series, const std::string& path) {
  for (const Holding& holding : series.holdings) {
    if (!holding.verdict.is_essential || !holding.verdict.keep) continue;
    const Checkpoint& checkpoint = *holding.checkpoint;
    std::optional<Item> copy =
        checkpoint.is_copy ? Item::find_usable(context, holding.paths.front()) : std::nullopt;
    const bool is_there = checkpoint.is_copy ? copy && copy->inspect(Reading::kNone).agree()
                                             : usage_now(context, holding.paths).fingerprint ==
                                                   holding.usage.fingerprint;
    if (!is_there) throw Doubt(path, checkpoint.path + " has changed");
    if (fate_in(context, path) != Fate::kDeleted) continue;
    // Trainers seldom sync, and no trash will hold what this replaces.
    for (const std::string& kept : holding.paths) make_durable(context, kept);
  }
}

// A pointer or a link may have come to name it since.
void check_not_named(Context& context, const Series& series, const Checkpoint& checkpoint) {
  if (!checkpoint.save) return;
  const StorageView view(context);
  if (std::ranges::count(Layouts(view, context.settings).find_run_alone(series.folder).pointed_at,
                         checkpoint.name) > 0) {
    throw Doubt(checkpoint.path, "its trainer's pointer names it");
  }
}

void drop(Context& context, Holds& holds, const Series& series, const Holding& holding) {
  const std::string& path = holding.paths.front();
  const auto check_rest = [&] { check_essentials(context, series, path); };
  if (holding.checkpoint->is_copy)
    return drop_rescue(context, holds, *holding.checkpoint->item, check_rest);
  const auto check = [&](const std::vector<std::string>& now_at) {
    if (usage_now(context, now_at).fingerprint != holding.usage.fingerprint)
      throw Doubt(path, "it has changed");
    holds.look_again();
    if (const std::string hold = hold_on(holds, holding); !hold.empty()) throw Doubt(path, hold);
  };
  check_not_named(context, series, *holding.checkpoint);
  // Beforehand too, so that what is in use does not vanish even for a moment.
  check(holding.paths);
  Trash(context, path)
      .take(holding.paths, fate_in(context, path), [&](const std::vector<std::string>& now_at) {
        check(now_at);
        check_not_named(context, series, *holding.checkpoint);
        check_rest();
      });
}

}  // namespace

Steps plan_drops(Context& context, Holds& holds, Copies& copies, Spaces& spaces,
                 const Series& series) {
  std::vector<const Holding*> dropped;
  for (const Holding& holding : series.holdings) {
    if (!holding.verdict.keep) dropped.push_back(&holding);
  }
  std::ranges::sort(dropped, {}, [](const Holding* holding) {
    return std::pair(holding->checkpoint->position.key(), std::string_view(holding->paths.front()));
  });
  Steps steps;
  for (const Holding* holding : dropped) {
    const std::string& path = holding->paths.front();
    const bool is_deleted = fate_in(context, path) == Fate::kDeleted;
    copies.rule_out(path);
    // A budget counts an item wherever it lies, and a save only in the trash.
    if (!is_deleted && !holding->checkpoint->item)
      spaces.count_as_trashed(path, holding->usage.size);
    steps.push_back({.verb = is_deleted ? "delete" : "trash",
                     .path = holding->checkpoint->item ? path : holding->checkpoint->path,
                     .bytes = holding->usage.size.bytes,
                     .reason = holding->verdict.reason,
                     .members = holding->paths,
                     .carry_out = [&context, &holds, &series, holding] {
                       drop(context, holds, series, *holding);
                     }});
  }
  return steps;
}

void drop_rescue(Context& context, Holds& holds, const Item& item,
                 const std::function<void()>& check) {
  const std::string& path = item.path();
  const Records records(context, parent_of(path));
  const auto check_at = [&](const std::vector<std::string>& now_at) {
    std::optional<Item> taken = Item::find_usable(context, now_at.front());
    if (!taken || taken->header().id != item.header().id) throw Doubt(path, "it has been replaced");
    if (taken->inspect(Reading::kAsNeeded).is_edited()) throw Doubt(path, "it has been edited");
    const std::optional<ItemRecord> record = records.item_at(path);
    if (!record || record->kind != ItemKind::kRescue) throw Doubt(path, "it has been promoted");
    holds.look_again();
    if (const std::string hold = holds.on_item(path, *taken); !hold.empty())
      throw Doubt(path, hold);
    check();
  };
  check_at({path});
  Trash(context, path).take({path}, fate_in(context, path), check_at);
  context.keep_books("clear the record of " + path,
                     [&] { records.release(path, fate_in(context, path) != Fate::kDeleted); });
}

}  // namespace stage
