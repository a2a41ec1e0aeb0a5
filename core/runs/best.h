#pragma once

#include <optional>
#include <string>

#include "core/runs/located_run.h"
#include "policies/best_run.h"

namespace stage {

// How the user wants the best checkpoint of a run to be chosen.
struct BestRule {
  std::optional<std::string> metric;  // By default, the trainer's own.
  std::optional<MetricMode> mode;
};

// The metric and direction that a BestRule comes to in one run.
struct MetricChoice {
  std::vector<std::string> recorded;  // The names of all metrics that the run records.
  std::optional<std::string> metric;  // Unset if the run does not record the wanted metric.
  std::optional<MetricMode> mode;     // Unset if it is not known.
};
// Requires: the checkpoints in `complete` have been inspected, and the newest comes first.
MetricChoice choose_metric(const Checkpoints& complete, const BestRule& rule);

// Finds the best of the run's complete checkpoints and their copies: the one that the trainer has
// named, or else by the recorded values.
RunScore score_of(LocatedRun& run, const BestRule& rule);

// Returns the best of `candidates`; `newest` is the newest complete one. If the trainer has named
// its best checkpoint, returns that, or throws Failure::kNotFound if it is gone. If the run records
// no metric, warns and returns `newest`. Throws Failure::kUsage if the metric's direction is
// unknown.
Checkpoint& choose_best(Context& context, LocatedRun& index, const Checkpoints& candidates,
                        Checkpoint& newest, const BestRule& rule);

}  // namespace stage
