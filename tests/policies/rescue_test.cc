#include "policies/rescue.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using namespace std::chrono_literals;
using enum CheckpointState;
using enum RescueChoice;

TEST(Rescue, TakesWhatIsCompleteOrMayStillBeOfUse) {
  EXPECT_EQ(choose_rescue({.state = kComplete, .is_mine = false, .is_past_deadline = true}),
            kRescue);
  EXPECT_EQ(choose_rescue({.state = kUnknown, .has_complete_sibling = true}), kRescue);
  EXPECT_EQ(
      choose_rescue({.state = kDamaged, .lacks_only_state = true, .has_complete_sibling = true}),
      kRescue);
  EXPECT_EQ(choose_rescue({.state = kWriting, .has_complete_sibling = false}), kRescue);
}

TEST(Rescue, WarnsOfABrokenSaveBesideAWholeOne) {
  EXPECT_EQ(choose_rescue({.state = kWriting, .has_complete_sibling = true}),
            kOnlyIfPinnedOrElseWarn);
}

TEST(Rescue, LeavesATeammatesBrokenSaveOnlyOnceThePurgeMayHaveBegun) {
  EXPECT_EQ(choose_rescue({.state = kUnknown, .is_mine = false}), kRescue);
  EXPECT_EQ(choose_rescue({.state = kUnknown, .is_mine = false, .is_past_deadline = true}),
            kOnlyIfPinned);
  EXPECT_EQ(choose_rescue({.state = kUnknown, .is_past_deadline = true}), kRescue);
}

TEST(Rescue, TakesOnlyOldNumberedFilesForTheRemainsOfSaves) {
  EXPECT_EQ(stem_of_save("checkpoint-500"), "checkpoint-");
  const auto is_remains = [](std::string_view file, std::chrono::hours age) {
    return is_remains_of_save(file, Time(), "/run/checkpoint-", 48h, Time(age));
  };
  EXPECT_TRUE(is_remains("/run/checkpoint-500/config.json", 48h));
  EXPECT_FALSE(is_remains("/run/checkpoint-500/config.json", 47h));
  EXPECT_FALSE(is_remains("/run/checkpoint-notes-1.txt", 48h));
  EXPECT_FALSE(is_remains("/run/checkpoint-", 48h));
  EXPECT_FALSE(is_remains("/other/checkpoint-500", 48h));
}

}  // namespace
}  // namespace stage
