#include "policies/best_trial.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

BestTrial best_of(const std::vector<std::vector<double>>& trials) {
  return choose_best_trial(trials);
}

TEST(BestTrial, IsTheFastestByTheGeometricMean) {
  const BestTrial best = best_of({{100, 1}, {200, 2}, {900, 1}, {1000, 0.5}, {100, 1}});
  EXPECT_EQ(best.index, 2U);
  EXPECT_NEAR(best.gain, 3, 1e-9);
  EXPECT_NEAR(best.noise, 1, 1e-9);
}

TEST(BestTrial, StaysWithTheDefaultsUnlessTheLeadIsATenth) {
  EXPECT_EQ(best_of({{100}, {109}, {100}}).index, 0U);
  EXPECT_EQ(best_of({{100}, {111}, {100}}).index, 1U);
  EXPECT_EQ(best_of({{100}, {200}}).index, 0U);
}

TEST(BestTrial, StaysWithTheDefaultsIfTheLeadIsWithinTheirNoise) {
  const BestTrial best = best_of({{100, 200}, {250, 250}, {200, 100}});
  EXPECT_EQ(best.index, 0U);
  EXPECT_NEAR(best.noise, 2, 1e-9);
}

}  // namespace
}  // namespace stage
