// Years on a simulated cluster. support/year.h lives them, and support/year_account.h judges them.
//
// By default one year ends early, since a day takes longer the more has been saved. $STAGE_SEEDS
// asks for that many whole ones, and each ten of them add a year with each habit alone.

#include "support/year.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <tuple>

#include "io/base/path.h"
#include "io/process/process.h"
#include "support/scenarios.h"

namespace stage::year {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

unsigned seed_count() {
  const auto environment = process_environment();
  const auto given = environment.find("STAGE_SEEDS");
  return given == environment.end() ? 1 : static_cast<unsigned>(std::stoul(given->second));
}

void expect_no_fault(unsigned seed, const std::set<Habit>& habits) {
  Year year(seed, habits);
  if (!is_long_form() && !process_environment().contains("STAGE_SEEDS")) year.last_day = 200;
  year.live();
  for (const auto& [event, count] : year.events) ::testing::Test::RecordProperty(event, count);
  for (const std::string& fault : year.account.faults) ADD_FAILURE() << fault;
  if (!year.account.faults.empty()) return;
  for (const char* event : {"trash", "empty", "rescue", "verify", "resume"})
    EXPECT_GT(year.events[event], 0) << event;
}

class AYear : public ::testing::TestWithParam<unsigned> {};

TEST_P(AYear, LosesNothingWithoutAWarning) { expect_no_fault(GetParam(), all_habits()); }

INSTANTIATE_TEST_SUITE_P(Seeds, AYear, ::testing::Range(0U, seed_count()));

using HabitAndSeed = std::tuple<Habit, unsigned>;
class AYearWithOneHabit : public ::testing::TestWithParam<HabitAndSeed> {};

TEST_P(AYearWithOneHabit, LosesNothingWithoutAWarning) {
  const auto [habit, seed] = GetParam();
  expect_no_fault(seed, {habit});
}

std::vector<HabitAndSeed> single_habits() {
  std::vector<HabitAndSeed> years;
  for (unsigned seed = 0; seed < seed_count() / 10; ++seed) {
    for (const Habit habit : all_habits()) years.emplace_back(habit, seed);
  }
  return years;
}

std::string name_of_year(const ::testing::TestParamInfo<HabitAndSeed>& year) {
  const auto [habit, seed] = year.param;
  return fmt::format("{}{}", kHabitNames[static_cast<std::size_t>(habit)], seed);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AYearWithOneHabit, ::testing::ValuesIn(single_habits()),
                         name_of_year);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AYearWithOneHabit);

// Each of these blinds one guard, to show that the year would notice.
void expect_fault(const std::string& fault, const std::function<void(Cluster&, Request&)>& tamper) {
  Year year(0, {});
  year.cluster.tamper = [&](Request& request) { tamper(year.cluster, request); };
  year.live(fault);
  EXPECT_THAT(year.account.faults, Contains(HasSubstr(fault)));
}

TEST(ABrokenYear, WhereFilesLookYoungLosesData) {
  const auto look_young = [](Cluster& cluster, Request& request) {
    if (request.op != Op::kStat ||
        !is_within(path_behind(request.fd, request.name), parent_of(cluster.scratch(0))))
      return;
    auto& status = *static_cast<struct statx*>(request.data);
    if (!S_ISREG(status.stx_mode)) return;
    status.stx_atime.tv_sec += 10L * 86400;
    status.stx_mtime.tv_sec += 10L * 86400;
  };
  expect_fault("lost without a warning", look_young);
}

TEST(ABrokenYear, WherePinsAreNotSeenLosesData) {
  const auto hide_holds = [](Cluster&, Request& request) {
    if (request.op == Op::kList && name_of(path_behind(request.fd)) == "holds") request.result = 0;
  };
  expect_fault("lost without a warning", hide_holds);
}

TEST(ABrokenYear, WhereItemsAreNotCountedGoesOverTheBudget) {
  const auto hide_records = [](Cluster& cluster, Request& request) {
    if (request.op == Op::kList && path_behind(request.fd) == cluster.fast() + "/.stage/items")
      request.result = 0;
  };
  expect_fault("budget", hide_records);
}

}  // namespace
}  // namespace stage::year
