// Cuts the power after each change and each sync of a command.

#include <gmock/gmock.h>

#include <cerrno>
#include <random>

#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::IsEmpty;
using ::testing::Not;

constexpr int kMixesInTheLongForm = 4;
constexpr unsigned kQuickShare = 16;

// Which of the unsynced changes survive a cut. kMix, and any higher number, is a random choice.
enum Survival : std::uint8_t { kNone, kAll, kOnlyTheNewest, kMix };

SimulatedDisk::Survives survival(int kind, std::mt19937& random) {
  return [kind, &random, asked = 0]() mutable {
    if (kind == kOnlyTheNewest) return asked++ == 0;
    return kind < kMix ? kind == kAll : random() % 2 == 0;
  };
}

// Stops at the first cut that breaks a promise.
ScenarioRunner::BrokenPromises cut_everywhere(ScenarioRunner& runner, unsigned one_in, int& cuts) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  const SimulatedDisk::Moment end = runner.disk->now();
  for (SimulatedDisk::Moment moment = 0; moment <= end; ++moment) {
    for (int kind = 0; kind < kMix + (is_long_form() ? kMixesInTheLongForm : 1); ++kind) {
      if (moment < end && random() % one_in != 0) continue;
      ++cuts;
      runner.disk->cut_power(moment, survival(kind, random));
      ScenarioRunner::BrokenPromises broken =
          moment < end ? runner.check_any_moment() : runner.check_end();
      if (broken.empty()) broken = runner.check_rerun();
      if (broken.empty()) continue;
      broken.push_back("at moment " + std::to_string(moment) + " of " + std::to_string(end) +
                       ", survival " + std::to_string(kind));
      return broken;
    }
  }
  return {};
}

class PowerCut : public ::testing::TestWithParam<Scenario> {};

TEST_P(PowerCut, AtAnyMomentKeepsThePromisesAndARerunFinishes) {
  int cuts = 0;
  for (const bool on_lustre : {true, false}) {
    ScenarioRunner runner(GetParam(), on_lustre);
    const CommandResult result = runner.run();
    ASSERT_EQ(result.exit_code, GetParam().exit_code) << result.err;
    EXPECT_THAT(
        cut_everywhere(runner, is_long_form() ? 1 : kQuickShare * GetParam().thinning, cuts),
        IsEmpty());
  }
  RecordProperty("cuts", cuts);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, PowerCut, ::testing::ValuesIn(all_scenarios()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Teams, PowerCut, ::testing::ValuesIn(team_scenarios()),
                         ::testing::PrintToStringParamName());

// A FakeRemote cannot go back to an earlier moment, so only commands that leave it alone are cut.
std::vector<Scenario> fetches() {
  std::vector<Scenario> scenarios = remote_scenarios();
  std::erase_if(scenarios, [](const Scenario& one) { return one.trees.back().is_remote(); });
  return scenarios;
}

INSTANTIATE_TEST_SUITE_P(Remotes, PowerCut, ::testing::ValuesIn(fetches()),
                         ::testing::PrintToStringParamName());

TEST(ManyFiles, OutlastAPowerCutOnADiskThatIsSyncedAsAWhole) {
  const Scenario pull = pull_of_many_files();
  ScenarioRunner runner(pull, false);
  ASSERT_EQ(runner.run().exit_code, 0);
  int cuts = 0;
  EXPECT_THAT(cut_everywhere(runner, is_long_form() ? 100 : 1000, cuts), IsEmpty());
  RecordProperty("cuts", cuts);
}

TEST(ManyFiles, AreNotCopiedAgainAfterAStopAndAPowerCut) {
  const Scenario pull = pull_of_many_files();
  ScenarioRunner runner(pull, false);
  const CommandResult stopped = runner.run({.after = [&, writes = 0](Request& request) mutable {
    if (request.op == Op::kWrite && ++writes == 250) runner.site.stop_reason = "told to";
  }});
  ASSERT_EQ(stopped.exit_code, 75);
  runner.disk->cut_power(runner.disk->now(), [] { return false; });

  EXPECT_THAT(runner.site.run({"pull", "work:data", "--json"}).out,
              Not(::testing::HasSubstr(R"("bytes_copied": 2600,)")));
  EXPECT_THAT(runner.check_end(), IsEmpty());
}

TEST(AKill, AtAnyMomentOfResumingLosesNoEarlierWork) {
  const Scenario resume = scenario_named("resume");
  ScenarioRunner runner(resume, true);
  ASSERT_EQ(runner.run().exit_code, 0);
  for (SimulatedDisk::Moment moment = 0; moment < runner.disk->now(); ++moment) {
    runner.disk->cut_power(moment, [] { return true; });
    EXPECT_THAT(runner.site.run({"pull", "work:data", "--json"}).out,
                ::testing::ContainsRegex(R"("bytes_copied": (0|5000),)"))
        << "at moment " << moment;
  }
}

TEST(PowerCutsWouldNotice, AMissingSync) {
  const Scenario pull = scenario_named("pull");
  for (const char* unsynced : {"/a.dat", "/sub/b.py", "/item/sub", "/item", "/manifest.jsonl",
                               "/item/.stage", "/pretrained_models", "/fast"}) {
    ScenarioRunner runner(pull, true);
    runner.disk->ignores_sync = [&](const std::string& path) { return path.ends_with(unsynced); };
    ASSERT_EQ(runner.run().exit_code, 0);
    runner.disk->cut_power(runner.disk->now(), [] { return false; });
    EXPECT_THAT(runner.check_end(), Not(IsEmpty())) << unsynced;
  }
}

}  // namespace
}  // namespace stage
