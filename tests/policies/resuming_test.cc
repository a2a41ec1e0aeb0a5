#include "policies/resuming.h"

#include <gtest/gtest.h>

#include <vector>

namespace stage {
namespace {

ResumeFacts resumable_at(const char* path, Key key) {
  return {.path = path,
          .key = key,
          .state = CheckpointState::kComplete,
          .was_finished = true,
          .loadable = true,
          .resumable = true,
          .has_optimizer = true};
}

ResumeFacts attempt_at(const char* path, std::int64_t step) {
  return {.path = path, .key = {.step = step}, .state = CheckpointState::kWriting};
}

std::optional<std::string> sign_in(const std::vector<ResumeFacts>& checkpoints) {
  return sign_of_earlier_save(checkpoints, Need::kResumable);
}

TEST(Resuming, WholeWeightsLoadWhateverBecameOfTheOptimizer) {
  const ResumeFacts stripped{.state = CheckpointState::kDamaged, .loadable = true};
  EXPECT_TRUE(meets(stripped, Need::kLoadable));
  EXPECT_FALSE(meets(stripped, Need::kComplete));
  EXPECT_FALSE(meets(stripped, Need::kResumable));
}

TEST(Resuming, TheCountsInsideOverruleTheTimes) {
  ResumeFacts last = resumable_at("checkpoint.pth", {});
  ResumeFacts numbered = resumable_at("checkpoint0040.pth", {.step = 40});
  last.recorded.epoch = 47;
  numbered.recorded.epoch = 41;
  EXPECT_TRUE(is_preferable(last, numbered, Need::kResumable));
  EXPECT_FALSE(is_preferable(numbered, last, Need::kResumable));
}

TEST(Resuming, OnlyAttemptsAtTheFirstSaveAllowAStartFromZero) {
  EXPECT_EQ(sign_in({}), std::nullopt);
  EXPECT_EQ(sign_in({attempt_at("a", 100), attempt_at("tmp-a", 100)}), std::nullopt);
  EXPECT_EQ(sign_in({attempt_at("a", 100), attempt_at("b", 200)}), "training went on past b");
}

TEST(Resuming, ABrokenCheckpointThatMayOnceHaveBeenWholeForbidsIt) {
  for (const auto doubt :
       {&ResumeFacts::was_finished, &ResumeFacts::was_saved_over, &ResumeFacts::may_be_thinned}) {
    ResumeFacts broken = attempt_at("a", 100);
    broken.*doubt = true;
    EXPECT_NE(sign_in({broken}), std::nullopt);
  }
}

}  // namespace
}  // namespace stage
