#include "policies/checkpoints.h"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

namespace stage {
namespace {

using namespace std::chrono_literals;

constexpr Time kNoon{1'800'000'000s};

TEST(Checkpoints, AreOrderedByOneKeyAndTiedByTheOther) {
  const Position high{1000, kNoon};
  const Position late{900, kNoon + 1h};
  EXPECT_TRUE(is_newer(high, late, Order::kStep));
  EXPECT_TRUE(is_newer(late, high, Order::kTime));
  EXPECT_TRUE(is_newer(high, {900, kNoon}, Order::kTime));
  EXPECT_TRUE(is_newer(late, {900, kNoon}, Order::kStep));
  EXPECT_FALSE(is_newer(high, high, Order::kStep));
}

TEST(Checkpoints, OnlyALowerStepThatIsClearlyLaterPutsTheOrderInDoubt) {
  const Position newest{1000, kNoon};
  EXPECT_TRUE(contradicts({900, kNoon + 61s}, newest));
  EXPECT_FALSE(contradicts({900, kNoon + 60s}, newest));
  EXPECT_FALSE(contradicts({1000, kNoon + 1h}, newest));
}

TEST(Checkpoints, AnUnfinishedSaveIsAbandonedAfterADayBehindACompleteOne) {
  EXPECT_TRUE(is_abandoned(kNoon, true, kNoon + 24h));
  EXPECT_FALSE(is_abandoned(kNoon, true, kNoon + 23h));
  EXPECT_FALSE(is_abandoned(kNoon, false, kNoon + 1000h));
}

TEST(Checkpoints, TheBestIsTheFirstOfTheBestFiniteValues) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<double> values{kNan, 2, 1, -kInfinity, 1, 3, kInfinity};
  EXPECT_EQ(best_of(values, MetricMode::kMin), 2U);
  EXPECT_EQ(best_of(values, MetricMode::kMax), 5U);
  EXPECT_EQ(best_of(std::vector{kNan, kInfinity}, MetricMode::kMax), std::nullopt);
}

TEST(Checkpoints, ADirectionIsGuessedOnlyWhereTheNameLeavesNoDoubt) {
  EXPECT_EQ(mode_by_name("eval_loss"), MetricMode::kMin);
  EXPECT_EQ(mode_by_name("eval_score"), std::nullopt);
}

}  // namespace
}  // namespace stage
