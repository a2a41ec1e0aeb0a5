#include "core/commands/list_run.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/runs/located_run.h"
#include "core/runs/save_usage.h"

namespace stage {
namespace {

// Few are enough, because measuring one checkpoint is a walk with many requests in flight.
constexpr std::size_t kSavesAtOnce = 8;

// Returns one row for each checkpoint, and fills `copies` with each row's promoted copies. A copy
// gets a row of its own only if its original is gone.
Checkpoints rows_of(const Checkpoints& all,
                    std::map<const Checkpoint*, std::vector<std::string>>& copies) {
  Checkpoints rows;
  std::map<std::pair<std::string, Time>, const Checkpoint*> by_save;
  for (Checkpoint* checkpoint : all) {
    const auto [row, is_first] =
        by_save.emplace(std::pair(checkpoint->name, checkpoint->position.saved), checkpoint);
    if (is_first || !checkpoint->is_copy) rows.push_back(checkpoint);
    if (checkpoint->is_copy) copies[row->second].push_back(checkpoint->item->path());
  }
  return rows;
}

}  // namespace

std::optional<ListedRun> list_run(Context& context, const std::string& path) {
  const auto opened = LocatedRun::open(context, run_inside(context, place_at(context, path)).path,
                                       {}, [](LocatedRun& run) { return run.has_numbered_copy(); });
  LocatedRun& index = *opened;
  const Checkpoints all = index.own_and_copies();
  if (std::ranges::none_of(all, [](const Checkpoint* c) { return c->save || c->is_copy; }))
    return std::nullopt;
  if (index.found().ambiguity) context.reporter.warn(*index.found().ambiguity);
  std::map<const Checkpoint*, std::vector<std::string>> copies;
  const Checkpoints rows = rows_of(all, copies);
  index.inspect_all(rows, Reading::kNone);
  std::vector<SaveUsage> usages(rows.size());
  for_each_index(context.scheduler, rows.size(), kSavesAtOnce, [&](std::size_t i) {
    if (rows[i]->save) usages[i] = usage_of_save(context, *rows[i]->save);
  });

  ListedRun run{.path = index.run().path};
  const Tier* tier = context.tier_of(path);
  const Time now = context.caller.now();
  bool is_followed_by_complete = false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Checkpoint& row = *rows[i];
    ListedCheckpoint listed{.name = row.name,
                            .path = row.path,
                            .step = row.position.step,
                            .inspection = *row.inspection,
                            .metric = headline_metric(*row.inspection),
                            .bytes = row.item ? row.item->header().stored_bytes : usages[i].bytes,
                            .copies = std::move(copies[&row]),
                            .is_copy = row.is_copy};
    CheckpointState& state = listed.inspection.state;
    if (state == CheckpointState::kWriting &&
        is_abandoned(usages[i].last_change, is_followed_by_complete, now)) {
      state = CheckpointState::kDamaged;
    }
    is_followed_by_complete = is_followed_by_complete || state == CheckpointState::kComplete;
    if (row.save && tier != nullptr && tier->purge_after) {
      listed.time_left =
          time_until_purge(std::min(usages[i].purge_clock, now), *tier->purge_after, now);
    }
    run.checkpoints.push_back(std::move(listed));
  }
  std::ranges::reverse(run.checkpoints);
  return run;
}

}  // namespace stage
