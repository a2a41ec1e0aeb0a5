#include "policies/rollback.h"

#include <gtest/gtest.h>

#include <vector>

namespace stage {
namespace {

using namespace std::chrono_literals;

Position step_at(std::int64_t step, std::chrono::hours time) { return {step, Time(time)}; }

TEST(Rollback, ALowerStepThatWasSavedLaterDisputesTheNewest) {
  const Position newest = step_at(200, 1h);
  EXPECT_TRUE(disputes_newest({step_at(100, 2h)}, true, newest));
  EXPECT_FALSE(disputes_newest({step_at(100, 0h)}, true, newest));
}

TEST(Rollback, SavesThatAreExpectedToComeLastDisputeNothing) {
  const Position newest = step_at(200, 1h);
  EXPECT_FALSE(disputes_newest({.position = step_at(100, 2h), .is_final = true}, true, newest));
  EXPECT_FALSE(
      disputes_newest({.position = step_at(100, 2h), .is_named_best = true}, true, newest));
  EXPECT_FALSE(disputes_newest({Position{.saved = Time(2h)}}, true, newest));
}

TEST(Rollback, AWatchedRunIsRewoundOnlyByWhatItSavesDuringTheWatch) {
  const std::vector restarted{step_at(200, 1h), step_at(100, 3h)};
  EXPECT_TRUE(is_rewound(restarted, Time(2h)));
  EXPECT_TRUE(is_rewound(restarted, Time(0h)));
  EXPECT_FALSE(is_rewound(restarted, Time(4h)));
  EXPECT_FALSE(is_rewound(std::vector{step_at(200, 3h), step_at(100, 1h)}, Time(0h)));
  EXPECT_FALSE(is_rewound({}, Time(0h)));
}

TEST(Rollback, OnlyACopyOfAHigherStepMayBeAnEarlierRuns) {
  std::vector<Candidate> oldest_first{{step_at(200, 1h)}, {step_at(100, 2h)}};
  EXPECT_FALSE(has_saved_below_a_copy(oldest_first));
  oldest_first.front().is_copy = true;
  EXPECT_TRUE(has_saved_below_a_copy(oldest_first));
  oldest_first.back().position.step = 300;
  EXPECT_FALSE(has_saved_below_a_copy(oldest_first));
}

}  // namespace
}  // namespace stage
