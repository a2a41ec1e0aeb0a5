// The share of fuzzing that needs no Clang: each target's seeds, and seeded mutations of them.

#include <gtest/gtest.h>

#include "fuzz/target.h"
#include "support/scenarios.h"

namespace stage::fuzz {

namespace {

constexpr int kQuickRounds = 500;
constexpr int kLongRounds = 20'000;

// One test for all, since each process that ctest starts would otherwise make every seed.
TEST(FuzzTargetsTest, TheSeedsAreAcceptedAndNoMutationBreaksAPromise) {
  for (const Target& target : all_targets()) {
    SCOPED_TRACE(target.name);
    for (const std::string& seed : target.seeds)
      EXPECT_TRUE(target.run(seed)) << ::testing::PrintToString(seed);
    std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
    const auto any_seed = [&] { return target.seeds[random() % target.seeds.size()]; };
    for (int round = 0; round < (is_long_form() ? kLongRounds : kQuickRounds); ++round) {
      std::string input = any_seed();
      for (int change = 0; change <= round % 3; ++change)
        input = mutated(input, any_seed(), random);
      try {
        target.run(input);
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what() << "\nfor " << ::testing::PrintToString(input);
        break;
      }
    }
  }
}

}  // namespace
}  // namespace stage::fuzz
