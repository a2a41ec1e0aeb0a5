#include "policies/checkpoints.h"

#include <gmock/gmock.h>

#include <limits>
#include <vector>

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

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

TEST(Checkpoints, TheHighestStepIsTheNewestAtEqualTimes) {
  const std::vector<Candidate> all{{{10'000, kNoon}}, {{900, kNoon}}, {{1000, kNoon}}};
  EXPECT_THAT(newest_first(all, Order::kStep, false), ElementsAre(0, 2, 1));
  EXPECT_THAT(newest_first(all, Order::kTime, false), ElementsAre(0, 2, 1));
}

TEST(Checkpoints, OneWithoutAKeyComesBeforeThoseThatWereSavedEarlier) {
  std::vector<Candidate> all{{{100, kNoon}}, {{{}, kNoon + 1h}}, {{200, kNoon + 2h}}};
  EXPECT_THAT(newest_first(all, Order::kStep, false), ElementsAre(2, 1, 0));
  all[1].is_named_best = true;
  EXPECT_THAT(newest_first(all, Order::kStep, false), ElementsAre(2, 0, 1));
  all[1].is_final = true;
  EXPECT_THAT(newest_first(all, Order::kStep, false), ElementsAre(1, 2, 0));
}

TEST(Checkpoints, AnOriginalComesBeforeItsPlainCopyAndThatBeforeAPackedOne) {
  const Position at{100, kNoon};
  const std::vector<Candidate> all{{at},
                                   {.position = at, .is_copy = true},
                                   {.position = at, .is_copy = true, .is_packed = true}};
  EXPECT_THAT(newest_first(all, Order::kStep, false), ElementsAre(0, 1, 2));
}

TEST(Checkpoints, OnlyALowerStepThatIsClearlyLaterPutsTheOrderInDoubt) {
  const Position newest{1000, kNoon};
  EXPECT_TRUE(contradicts({900, kNoon + 61s}, newest));
  EXPECT_FALSE(contradicts({900, kNoon + 60s}, newest));
  EXPECT_FALSE(contradicts({1000, kNoon + 1h}, newest));
}

TEST(Checkpoints, AnUnfinishedCheckpointIsAbandonedAfterADayBehindACompleteOne) {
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
