#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/checkpoints.h"

// Which of several runs has the best checkpoint.
namespace stage {

// The best complete checkpoint of one run.
struct RunScore {
  std::string run;
  bool has_checkpoint = false;  // A complete one.
  std::string metric;           // Empty if the run does not record the wanted metric.
  std::optional<MetricMode> mode;
  std::optional<double> value;  // Unset if no value is finite, or the mode is unknown.
  std::string checkpoint;       // The path of the one that has `value`.
  std::string lost_best;  // The name of a checkpoint that the trainer calls its best, and is gone.
  std::vector<std::string> recorded;  // The names of all metrics that the run records.
};

struct BestRun {
  std::optional<std::size_t> index;
  std::string objection;                 // If set, why the runs do not compare.
  std::vector<std::string> passed_over;  // The runs that take no part, each with the reason.
};

// Runs compare only if they go by one metric in one direction. If the user `has_named_metric`, a
// run that lacks it is passed over. The first of equal runs wins.
BestRun choose_best_run(std::span<const RunScore> runs, bool has_named_metric);

}  // namespace stage
