#pragma once

#include <string>
#include <vector>

#include "core/bench/trial.h"
#include "policies/best_trial.h"

namespace stage {

struct TierThroughput {
  std::string tier;
  std::vector<Throughput> rates;  // One for each entry of BenchResult::tried.
};

struct BenchResult {
  std::vector<TrialSettings> tried;  // The defaults come first, and again last.
  std::vector<TierThroughput> tiers;
  BestTrial best;
  TrialSettings advice;  // The best settings, as the user should write them.
};

// Measures several settings on each of the tiers `names`, or by default on the tiers that `pull`
// and `promote` use. It works in a draft in each tier, and removes that afterwards.
BenchResult bench(Context& context, const std::vector<std::string>& names);

}  // namespace stage
