#include "policies/best_run.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace stage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

RunScore scored_run(const std::string& run, std::optional<double> value,
                    const std::string& metric = "loss",
                    std::optional<MetricMode> mode = MetricMode::kMin) {
  return {.run = run, .has_checkpoint = true, .metric = metric, .mode = mode, .value = value};
}

RunScore run_without_metric(const std::string& run) { return {.run = run, .has_checkpoint = true}; }

BestRun best_run_of(const std::vector<RunScore>& runs, bool has_named_metric = false) {
  return choose_best_run(runs, has_named_metric);
}

TEST(BestRun, HasTheBestValueInTheMetricsDirection) {
  const BestRun lowest = best_run_of({scored_run("a", 2), scored_run("b", -1), scored_run("c", 0)});
  EXPECT_EQ(lowest.index, 1U);
  EXPECT_EQ(lowest.objection, "");
  EXPECT_THAT(lowest.passed_over, IsEmpty());
  EXPECT_EQ(best_run_of({scored_run("a", 0.1, "f1", MetricMode::kMax),
                         scored_run("b", 0.9, "f1", MetricMode::kMax)})
                .index,
            1U);
}

TEST(BestRun, IsTheFirstOfEqualOnes) {
  EXPECT_EQ(best_run_of({scored_run("a", 2), scored_run("b", 1), scored_run("c", 1)}).index, 1U);
}

TEST(BestRun, PassesOverARunWithNoCheckpointOrNoFiniteValue) {
  const BestRun best = best_run_of({{.run = "a"}, scored_run("b", {}), scored_run("c", 5)});
  EXPECT_EQ(best.index, 2U);
  EXPECT_THAT(best.passed_over,
              ElementsAre("a (it has no complete checkpoint)", "b (it has no finite loss)"));
}

TEST(BestRun, IsNoneWithoutAnObjectionIfNoRunTakesPart) {
  for (const BestRun& best :
       {best_run_of({}), best_run_of({{.run = "a"}}, true), best_run_of({scored_run("a", {})})}) {
    EXPECT_EQ(best.index, std::nullopt);
    EXPECT_EQ(best.objection, "");
  }
}

TEST(BestRun, IsNoneIfTheRunsDoNotCompare) {
  const std::vector<std::pair<RunScore, std::string>> cases{
      {run_without_metric("b"), "b records no metric"},
      {scored_run("b", 1, "f1"), "a is ranked by loss, and b by f1"},
      {scored_run("b", {}, "f1"), "a is ranked by loss, and b by f1"},
      {scored_run("b", {}, "loss", {}),
       "stage cannot tell whether a lower or a higher loss is better"},
      {scored_run("b", 1, "loss", MetricMode::kMax),
       "a and b disagree on whether a lower loss is better"}};
  for (const auto& [other, objection] : cases) {
    const BestRun best = best_run_of({scored_run("a", 2), other, scored_run("c", 3)});
    EXPECT_EQ(best.index, std::nullopt);
    EXPECT_EQ(best.objection, objection);
  }
}

TEST(BestRun, OfOneRunStillNeedsAMetricAndItsDirection) {
  EXPECT_NE(best_run_of({run_without_metric("a")}).objection, "");
  EXPECT_NE(best_run_of({scored_run("a", {}, "reward", {})}, true).objection, "");
}

TEST(BestRun, ByANamedMetricPassesOverTheRunsThatLackIt) {
  const BestRun best = best_run_of({run_without_metric("a"), scored_run("b", 1)}, true);
  EXPECT_EQ(best.index, 1U);
  EXPECT_THAT(best.passed_over, ElementsAre("a (it does not record that metric)"));
  EXPECT_EQ(best_run_of({run_without_metric("a"), {.run = "b"}}, true).objection,
            "none of them records that metric");
}

TEST(BestRun, DoesNotDependOnTheOrderOfTheRuns) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 500; ++round) {
    std::vector<RunScore> runs;
    for (const double value : {1, 2, 3, 4}) {
      const std::vector<RunScore> kinds{scored_run("", value),
                                        scored_run("", value),
                                        scored_run("", {}),
                                        scored_run("", value, "f1"),
                                        scored_run("", value, "loss", MetricMode::kMax),
                                        run_without_metric(""),
                                        {}};
      runs.push_back(kinds[random() % kinds.size()]);
    }
    const auto outcome = [&] {
      const BestRun best = best_run_of(runs, round % 2 == 0);
      return std::tuple(best.index ? runs[*best.index].value : std::nullopt, best.objection.empty(),
                        best.passed_over.size());
    };
    const auto first = outcome();
    std::ranges::shuffle(runs, random);
    ASSERT_EQ(outcome(), first) << "round " << round;
  }
}

}  // namespace
}  // namespace stage
