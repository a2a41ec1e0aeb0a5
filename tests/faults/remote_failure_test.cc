// Fails or suspends a command at each point of each of its operations on a remote.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <tuple>

#include "io/base/path.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::Combine;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ValuesIn;
using Point = FakeRemote::Point;

constexpr const char* kCause = "the test has broken the link";

struct RemoteFault {
  const char* name;
  Point::Phase phase;
  Failure failure;
  int exit_code;
  unsigned one_in;  // The share of its points that the quick form tries.
};

void PrintTo(const RemoteFault& fault, std::ostream* out) { *out << fault.name; }

constexpr std::array kRemoteFaults{
    RemoteFault{"refused", Point::kBefore, Failure::kIo, 1, 1},
    RemoteFault{"done_but_failed", Point::kAfter, Failure::kIo, 1, 2},
    RemoteFault{"cut_half_way", Point::kHalfWay, Failure::kStopped, 75, 1},
    RemoteFault{"full_half_way", Point::kHalfWay, Failure::kNoRoom, 5, 2}};

std::string describe(const Point& point) {
  return fmt::format("{} {} of {}", std::array{"before", "half way through", "after"}[point.phase],
                     point.operation, point.path);
}

// The points that the command passes when nothing goes wrong.
std::vector<Point> points_of(ScenarioRunner& runner) {
  std::vector<Point> points;
  const CommandResult result = runner.run({}, [&](const Point& at) { points.push_back(at); });
  EXPECT_EQ(result.exit_code, 0) << result.err;
  EXPECT_THAT(runner.check_end(), IsEmpty());
  return points;
}

class ARemoteFailure : public ::testing::TestWithParam<std::tuple<Scenario, RemoteFault>> {
 protected:
  const Scenario& scenario = std::get<Scenario>(GetParam());
  const RemoteFault& fault = std::get<RemoteFault>(GetParam());

  // With `lasts`, every later operation is refused too.
  void try_one(ScenarioRunner& runner, std::size_t turn, bool lasts) const {
    std::size_t passed = 0;
    const CommandResult result = runner.run({}, [&](const Point&) {
      const std::size_t number = passed++;
      if (number == turn || (lasts && number > turn)) throw Error(fault.failure, kCause);
    });
    SCOPED_TRACE(fmt::format("{}; exit {}:\n{}", lasts ? "from then on" : "once", result.exit_code,
                             result.err));
    if (result.exit_code != 0) {
      EXPECT_THAT(result.err, HasSubstr(kCause));
      EXPECT_EQ(result.exit_code, fault.exit_code);
      EXPECT_EQ(result.out, "");
    }
    EXPECT_THAT(result.exit_code == 0 ? runner.check_end() : runner.check_any_moment(), IsEmpty());
    EXPECT_THAT(runner.check_rerun(), IsEmpty());
  }
};

TEST_P(ARemoteFailure, AtAnyOperationKeepsThePromisesAndARerunFinishes) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  ScenarioRunner runner(scenario, true);
  const std::vector<Point> points = points_of(runner);
  int failures = 0;
  for (std::size_t turn = 0; turn < points.size() && !HasFailure(); ++turn) {
    if (points[turn].phase != fault.phase) continue;
    SCOPED_TRACE(describe(points[turn]));
    for (const bool lasts : {false, true}) {
      if (!is_long_form() && failures > 0 && random() % fault.one_in != 0) continue;
      try_one(runner, turn, lasts);
      ++failures;
    }
  }
  EXPECT_GT(failures, 0);
  RecordProperty("failures", failures);
}

std::vector<Scenario> scenarios_that_reach_a_remote() {
  std::vector<Scenario> all = remote_scenarios();
  all.push_back(rescue_to_a_remote());
  return all;
}

INSTANTIATE_TEST_SUITE_P(Remotes, ARemoteFailure,
                         Combine(ValuesIn(scenarios_that_reach_a_remote()),
                                 ValuesIn(kRemoteFaults)),
                         [](const auto& test) {
                           return std::get<0>(test.param).name + "_" + std::get<1>(test.param).name;
                         });

class ARemoteCommand : public ::testing::TestWithParam<Scenario> {
 protected:
  Scenario scenario = GetParam();
  Scenario::ExpectedTree& copy = scenario.trees.back();
  ScenarioRunner runner{scenario, true};
  Sandbox& site = runner.site;

  // Suspends the command at the point `turn`. The same command then runs from start to end, taking
  // the first for a stalled writer on another host. Calls `before_waking` last.
  CommandResult run_with_a_rival(std::size_t turn, const std::function<void()>& before_waking) {
    std::size_t passed = 0;
    copy.path = GetParam().trees.back().path;
    site.remote->disguises_writer = true;
    return runner.run({}, [&](const Point&) {
      if (passed++ != turn) return;
      site.remote->disguises_writer = false;
      site.clock_offset = std::chrono::hours(1);
      std::thread([&] {  // The stack of the suspended task is too small for a whole command.
        const CommandResult rival = site.run(scenario.command);
        // The first command may have moved the source away already.
        if (rival.exit_code == 3 && scenario.name.starts_with("push_move")) return;
        EXPECT_EQ(rival.exit_code, 0) << rival.err;
        // In an object store the stalled writer keeps the plain name, so a promote takes NAME@ID.
        if (site.remote->kind == FakeRemote::kObjectStore && rival.out.starts_with(copy.path + "@"))
          copy.path = rival.out.substr(0, rival.out.find('\n'));
        EXPECT_THAT(runner.check_end(), IsEmpty()) << rival.err;
        before_waking();
      })
          .join();
    });
  }

  // Gives each file of the source other bytes, in place and with the same size.
  void overwrite_source() const {
    const Scenario::ExpectedTree& source = scenario.trees.front();
    for (const auto& [name, bytes] : *source.tree) {
      if (!name.ends_with(".dat") && !name.empty()) continue;
      const std::string other = noise(bytes.size(), 7);
      if (source.is_remote()) {
        site.remote->put(source.remote_path(), {{name, other}});
      } else {
        std::ofstream(site / join(source.path, name), std::ios::in | std::ios::binary) << other;
      }
    }
  }
};

TEST_P(ARemoteCommand, ThatWakesAfterAnotherHasFinishedLeavesTheItemWhole) {
  const std::vector<Point> points = points_of(runner);
  constexpr std::size_t kMostQuickPoints = 15;
  const std::size_t share = 1 + points.size() / kMostQuickPoints;
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (std::size_t turn = 0; turn < points.size() && !HasFailure(); ++turn) {
    // Between the end of one operation and the start of the next, little happens.
    if (!is_long_form() && (points[turn].phase == Point::kAfter || random() % share != 0)) continue;
    const CommandResult woken = run_with_a_rival(turn, [] {});
    EXPECT_THAT(runner.check_end(), IsEmpty())
        << describe(points[turn]) << "; exit " << woken.exit_code << ":\n"
        << woken.err;
    if (woken.exit_code != 0 || !copy.is_remote()) continue;
    copy.path = woken.out.substr(0, woken.out.find('\n'));
    EXPECT_TRUE(runner.is_whole(copy)) << describe(points[turn]) << " printed " << woken.out;
  }
}

TEST_P(ARemoteCommand, ThatWakesInMidFileWritesNoLaterBytesIntoTheItem) {
  // An update is meant to follow its source, and a move leaves none.
  if (copy.fate != copy.kAppears || scenario.trees.front().fate != copy.kStays) return;
  const std::vector<Point> points = points_of(runner);
  for (std::size_t turn = 0; turn < points.size() && !HasFailure(); ++turn) {
    if (points[turn].phase != Point::kHalfWay || !points[turn].path.ends_with(".dat")) continue;
    const CommandResult woken = run_with_a_rival(turn, [&] { overwrite_source(); });
    EXPECT_TRUE(runner.is_whole(copy))
        << describe(points[turn]) << "; exit " << woken.exit_code << ":\n"
        << woken.err;
    if (!is_long_form()) break;  // A command that starts over pauses for a second.
  }
}

TEST_P(ARemoteCommand, WhoseRenamesSeemToFailKeepsThePromisesAndARerunFinishes) {
  site.remote->loses_answers_to_renames = true;
  const CommandResult result = runner.run();
  site.remote->loses_answers_to_renames = false;
  EXPECT_THAT(result.exit_code == 0 ? runner.check_end() : runner.check_any_moment(), IsEmpty())
      << result.err;
  EXPECT_THAT(runner.check_rerun(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Remotes, ARemoteCommand, ValuesIn(remote_scenarios()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace stage
