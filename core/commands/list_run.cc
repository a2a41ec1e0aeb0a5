#include "core/commands/list_run.h"

#include <algorithm>
#include <map>
#include <utility>

#include <tuple>
#include "core/runs/located_run.h"
#include "core/runs/run_search.h"
#include "core/runs/save_usage.h"
#include "policies/tier_end.h"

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

// The row of a run needs the states of its checkpoints only down to the newest complete one.
void inspect_for_one_row(LocatedRun& index, const Checkpoints& rows) {
  index.skim_all(rows);
  for (Checkpoint* row : rows) {
    if (index.inspect(*row, Reading::kNone).is_complete() && row->position.step) return;
  }
}

ListedRun list_checkpoints(Context& context, LocatedRun& index, bool is_one_row) {
  index.add_owners_copies();
  const Checkpoints all = index.own_and_copies();
  if (index.found().ambiguity && !mixes_runs(index))
    context.reporter.warn(*index.found().ambiguity);
  std::map<const Checkpoint*, std::vector<std::string>> copies;
  const Checkpoints rows = rows_of(all, copies);
  is_one_row ? inspect_for_one_row(index, rows) : index.inspect_all(rows, Reading::kNone);
  std::vector<SaveUsage> usages(rows.size());
  for_each_index(context.scheduler, rows.size(), kSavesAtOnce, [&](std::size_t i) {
    if (rows[i]->save) usages[i] = usage_of_save(context, *rows[i]->save);
  });

  ListedRun run{
      .path = index.run().path, .best = score_of(index, {}), .is_mixed = mixes_runs(index)};
  const Tier* tier = context.tier_of(index.path());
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
                            .is_copy = row.is_copy,
                            .is_final = row.is_final};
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
    if (const Tier* its_tier = context.tier_of(row.path))
      listed.time_left = time_until_loss(listed.time_left, its_tier->ends, now);
    run.checkpoints.push_back(std::move(listed));
  }
  std::ranges::reverse(run.checkpoints);
  return run;
}

// Runs sort by this key. Those that lack the value come last, and those with the same metric stay
// together.
std::tuple<bool, std::string_view, double> rank_of(const ListedRun& run, RunOrder order) {
  const RunScore& best = run.best;
  switch (order) {
    case RunOrder::kStep:
      return {!run.newest().step, "", -static_cast<double>(run.newest().step.value_or(0))};
    case RunOrder::kBest:
      return {!best.value, best.metric,
              best.value.value_or(0) * (best.mode == MetricMode::kMax ? -1 : 1)};
    case RunOrder::kSize:
      return {false, "", -static_cast<double>(run.bytes())};
    case RunOrder::kLeft:
      return {!run.time_left(), "",
              static_cast<double>(run.time_left().value_or(std::chrono::seconds()).count())};
    case RunOrder::kName:
      break;
  }
  return {};
}

}  // namespace

const ListedCheckpoint& ListedRun::newest() const {
  const auto found = std::find_if(checkpoints.rbegin(), checkpoints.rend(), [](const auto& one) {
    return one.inspection.is_complete() && one.step;
  });
  return found != checkpoints.rend() ? *found : checkpoints.back();
}

std::uint64_t ListedRun::bytes() const {
  std::uint64_t total = 0;
  for (const ListedCheckpoint& one : checkpoints) total += one.is_copy ? 0 : one.bytes;
  return total;
}

std::size_t ListedRun::copies() const {
  std::size_t count = 0;
  for (const ListedCheckpoint& one : checkpoints) count += one.copies.size();
  return count;
}

std::optional<std::chrono::seconds> ListedRun::time_left() const {
  std::optional<std::chrono::seconds> least;
  for (const ListedCheckpoint& one : checkpoints) {
    if (one.time_left && (!least || one.time_left < least)) least = one.time_left;
  }
  return least;
}

ListedRuns list_runs(Context& context, const std::string& path, std::optional<RunOrder> order) {
  const auto top = LocatedRun::open(context, run_inside(context, place_at(context, path)).path, {},
                                    [](LocatedRun& run) { return run.has_numbered_copy(); });
  ListedRuns listed;
  const auto is_of_a_trainer = [](const Checkpoint* one) { return one->save || one->is_copy; };
  if (std::ranges::any_of(top->own_and_copies(), is_of_a_trainer) && has_own_checkpoints(*top))
    listed.itself = list_checkpoints(context, *top, false);
  if (!order) return listed;
  for_each_run_in(context, *top, [&](LocatedRun& run) {
    listed.below.push_back(list_checkpoints(context, run, true));
  });
  std::ranges::sort(listed.below, {}, [order](const ListedRun& run) {
    return std::pair(rank_of(run, *order), std::string_view(run.path));
  });
  return listed;
}

}  // namespace stage
