#include "policies/best_run.h"

#include <limits>

namespace stage {
namespace {

// Why `run` cannot be ranked against `first`, or the empty string.
std::string objection_to(const RunScore& run, const RunScore& first) {
  if (run.metric.empty()) return run.run + " records no metric";
  if (!run.mode)
    return "stage cannot tell whether a lower or a higher " + run.metric + " is better";
  if (run.metric != first.metric)
    return first.run + " is ranked by " + first.metric + ", and " + run.run + " by " + run.metric;
  if (run.mode != first.mode)
    return first.run + " and " + run.run + " disagree on whether a lower " + run.metric +
           " is better";
  return {};
}

}  // namespace

BestRun choose_best_run(std::span<const RunScore> runs, bool has_named_metric) {
  BestRun best;
  const RunScore* first = nullptr;
  bool lacks_named_metric = false;
  std::vector<double> values;
  for (const RunScore& run : runs) {
    values.push_back(run.value.value_or(std::numeric_limits<double>::quiet_NaN()));
    if (!run.has_checkpoint) {
      best.passed_over.push_back(run.run + " (it has no complete checkpoint)");
    } else if (run.metric.empty() && has_named_metric) {
      best.passed_over.push_back(run.run + " (it does not record that metric)");
      lacks_named_metric = true;
    } else {
      if (first == nullptr) first = &run;
      if (best.objection.empty()) best.objection = objection_to(run, *first);
      if (!run.value)
        best.passed_over.push_back(run.run + " (it has no finite " + run.metric + ")");
    }
  }
  if (first == nullptr && lacks_named_metric) best.objection = "none of them records that metric";
  if (first != nullptr && best.objection.empty()) best.index = best_of(values, *first->mode);
  return best;
}

}  // namespace stage
