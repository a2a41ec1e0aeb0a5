#include "policies/tier_end.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::sys_seconds kTierEnds{1000h};

TEST(TheEndOfATier, IsNearFromRescueBeforeOnAndStaysSo) {
  EXPECT_FALSE(is_end_near(kTierEnds, 24h, kTierEnds - 24h - 1s));
  EXPECT_TRUE(is_end_near(kTierEnds, 24h, kTierEnds - 24h));
  EXPECT_TRUE(is_end_near(kTierEnds, 24h, kTierEnds + 1000h));
  EXPECT_FALSE(is_end_near(std::nullopt, 24h, kTierEnds));
}

TEST(TheEndOfATier, CountsUnlessThePurgeComesFirst) {
  const Time now = kTierEnds - 5h;
  EXPECT_EQ(time_until_loss(std::nullopt, kTierEnds, now), 5h);
  EXPECT_EQ(time_until_loss(6h, kTierEnds, now), 5h);
  EXPECT_EQ(time_until_loss(4h, kTierEnds, now), 4h);
  EXPECT_EQ(time_until_loss(6h, std::nullopt, now), 6h);
  EXPECT_EQ(time_until_loss(std::nullopt, std::nullopt, now), std::nullopt);
}

TEST(TheEndOfATier, MakesItNoTargetForAnotherThatEnds) {
  EXPECT_EQ(judge_target({}, Threat::kTierEnd), TargetUse::kYes);
  EXPECT_EQ(judge_target({.ends = true}, Threat::kTierEnd), TargetUse::kNo);
  EXPECT_EQ(judge_target({.is_purged = true}, Threat::kTierEnd), TargetUse::kNo);
}

TEST(TheEndOfATier, MakesItTheLastResortFromThePurgeOnceItIsNear) {
  EXPECT_EQ(judge_target({.ends = true}, Threat::kPurge), TargetUse::kYes);
  EXPECT_EQ(judge_target({.ends = true, .is_end_near = true}, Threat::kPurge),
            TargetUse::kIfNoOther);
  EXPECT_EQ(judge_target({.is_purged = true}, Threat::kPurge), TargetUse::kNo);
}

}  // namespace
}  // namespace stage
