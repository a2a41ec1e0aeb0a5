#include "policies/new_save.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using namespace std::chrono_literals;

constexpr Time kSeen{1000h};

TEST(ANewSave, IsAnyThatIsLaterOrHasAHigherKeyWhereNothingIsPurged) {
  EXPECT_TRUE(is_newly_saved({kSeen + 1ms, kSeen}, kSeen + 100h));
  EXPECT_FALSE(is_newly_saved({kSeen, kSeen}, kSeen + 100h));
  EXPECT_TRUE(is_newly_saved({.written = kSeen - 1h, .latest_seen = kSeen, .has_higher_key = true},
                             kSeen + 100h));
}

TEST(ANewSave, MustResumeIfItIsOldEnoughToBePurged) {
  NewSaveFacts save{
      .written = kSeen + 1h, .latest_seen = kSeen, .has_higher_key = true, .purge_after = 48h};
  EXPECT_TRUE(is_newly_saved(save, kSeen + 48h));
  EXPECT_FALSE(is_newly_saved(save, kSeen + 49h));
  save.resumable = true;
  EXPECT_TRUE(is_newly_saved(save, kSeen + 49h));
}

TEST(ANewSave, MustBeClearlyLaterThanOneThatThePurgeMayHaveThinned) {
  NewSaveFacts save{
      .written = kSeen + 1ms, .latest_seen = kSeen, .resumable = true, .purge_after = 48h};
  EXPECT_TRUE(is_newly_saved(save, kSeen + 47h));
  EXPECT_FALSE(is_newly_saved(save, kSeen + 48h));
  save.written = kSeen + 1h;
  EXPECT_TRUE(is_newly_saved(save, kSeen + 48h));
}

}  // namespace
}  // namespace stage
