#include "core/lifecycle/pruning.h"

#include <algorithm>

#include "core/lifecycle/verdicts.h"
#include "core/removal/remove.h"
#include "io/base/path.h"

namespace stage {
namespace {

// What was kept in its place may have gone since the plan was made.
void check_essentials(Context& context, const Series& series, const std::string& path) {
  for (const Holding& holding : series.holdings) {
    if (!holding.verdict.is_essential || !holding.verdict.keep) continue;
    const Checkpoint& checkpoint = *holding.checkpoint;
    std::optional<Item> copy =
        checkpoint.is_copy ? Item::find_usable(context, holding.paths.front()) : std::nullopt;
    const bool is_there =
        checkpoint.is_copy
            ? copy && copy->inspect(Reading::kNone).agree()
            : holding.state.value().matches(usage_now(context, holding.paths).fingerprint);
    if (!is_there) throw Doubt(path, checkpoint.path + " has changed");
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
  RuleVerdict verdict{[&] {
    check_not_named(context, series, *holding.checkpoint);
    check_essentials(context, series, path);
  }};
  for (const Holding& other : series.holdings) {
    if (other.verdict.is_essential && other.verdict.keep)
      verdict.kept.insert(verdict.kept.end(), other.paths.begin(), other.paths.end());
  }
  Removable what{.paths = holding.paths};
  if (holding.checkpoint->is_copy) {
    what.item = holding.checkpoint->item->header().id;
  } else {
    what.state = holding.state.value();
  }
  remove(context, holds, what, verdict);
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
    const bool is_deleted = context.tier_of(path)->keep_trash.count() == 0;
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

}  // namespace stage
