// Removes a copy that a sweep is looking at, as another process may, before each request in turn.

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "support/scenarios.h"

namespace stage {
namespace {

constexpr unsigned kQuickShare = 25;

TEST(ACopyThatVanishes, NeitherFailsASweepNorHoldsUpARescue) {
  const Scenario scenario = rescue_beside_an_older_copy();
  ScenarioRunner runner(scenario, true);
  const std::string copy = runner.site / "work/checkpoints/ft/checkpoint-1";
  int turns = 0;
  runner.run({.before = [&](const Request&) {
    if (path_exists(copy)) ++turns;
    return std::nullopt;
  }});
  ASSERT_GT(turns, 0);
  ASSERT_FALSE(path_exists(copy));

  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int turn = 0; turn < turns && !HasFailure(); ++turn) {
    if (!is_long_form() && random() % kQuickShare != 0) continue;
    const CommandResult result = runner.run({.before = [&, left = turn](Request&) mutable {
      if (left-- == 0 && path_exists(copy)) std::filesystem::rename(copy, runner.site / "gone");
      return std::nullopt;
    }});
    EXPECT_EQ(result.exit_code, 0) << "turn " << turn << ": " << result.err;
    EXPECT_TRUE(runner.is_whole(scenario.trees.back())) << "turn " << turn << ": " << result.err;
  }
}

}  // namespace
}  // namespace stage
