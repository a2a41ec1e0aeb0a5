#pragma once

#include <optional>
#include <string>

#include "core/runs/located_run.h"

namespace stage {

struct BestRule {
  std::optional<std::string> metric;  // By default, the trainer's own.
  std::optional<MetricMode> mode;
};

// What a rule means in one run.
struct Yardstick {
  std::vector<std::string> recorded;  // All the metrics that there are.
  std::optional<std::string> metric;  // Unset if the rule's is not among them.
  std::optional<MetricMode> mode;     // Unset if it is not known.
};
// `complete` are inspected, the newest first.
Yardstick yardstick_for(const Checkpoints& complete, const BestRule& rule);

// The best of `candidates`, of which `newest` is the newest complete one. Where the trainer has
// named its best, that is the answer, or Failure::kNotFound if it is gone. Where the run records no
// metric it is `newest`, with a warning. A metric whose direction is unknown is Failure::kUsage.
Checkpoint& choose_best(Context& context, LocatedRun& index, const Checkpoints& candidates,
                        Checkpoint& newest, const BestRule& rule);

}  // namespace stage
