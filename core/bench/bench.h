#pragma once

#include <string>
#include <vector>

#include "core/bench/trial.h"
#include "policies/best_trial.h"

namespace stage {

struct TierRates {
  std::string tier;
  std::vector<Rates> rates;  // One for each of Bench::tried.
};

struct Bench {
  std::vector<TrialSettings> tried;  // The defaults come first, and again last.
  std::vector<TierRates> tiers;
  BestTrial best;
  TrialSettings advice;  // The best, as it should be written in the settings.
};

// Tries several settings on each of the tiers `names`; with none, on those that `pull` and
// `promote` use. It works in a draft of each, which it removes.
Bench bench(Context& context, const std::vector<std::string>& names);

}  // namespace stage
