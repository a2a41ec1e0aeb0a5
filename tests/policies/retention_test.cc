#include "policies/retention.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <random>
#include <set>
#include <utility>

namespace stage {
namespace {

using std::chrono::days;
using std::chrono::hours;
using ::testing::ElementsAre;
using ::testing::IsSubsetOf;
using Steps = std::set<std::int64_t>;

// A Wednesday, at noon.
constexpr Time kNow = std::chrono::sys_days(std::chrono::year(2025) / 3 / 12) + hours(12);

SaveFacts whole(std::int64_t step, hours age, std::optional<double> metric = {}) {
  return {{step, kNow - age}, CheckpointState::kComplete, true, kNow - age, 10, metric};
}

SaveFacts unfinished(std::int64_t step, hours age) {
  return {{step, kNow - age}, CheckpointState::kWriting, false, kNow - age, 10};
}

Steps kept(const RunFacts& run, const RetentionRules& rules, Time now = kNow) {
  const std::vector<Verdict> verdicts = judge(run, rules, now);
  Steps steps;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    EXPECT_NE(verdicts[i].reason, "");
    if (verdicts[i].keep) steps.insert(run.saves[i].position.step.value_or(-1));
  }
  return steps;
}

TEST(Retention, AnUnfinishedCheckpointTakesNoSlot) {
  EXPECT_THAT(
      kept({{whole(400, days(9)), whole(500, days(8)), unfinished(1000, days(7))}}, {.last = 1}),
      ElementsAre(500, 1000));
}

TEST(Retention, AnUnfinishedCheckpointGoesOnceItIsADayOldAndFollowed) {
  EXPECT_THAT(
      kept({{unfinished(1, hours(25)), unfinished(2, hours(23)), whole(3, hours(1))}}, {.last = 9}),
      ElementsAre(2, 3));
}

TEST(Retention, PeriodsAreCalendarPeriodsThatHaveACheckpoint) {
  // 1 January, 27 February, Sunday 2, Sunday 9, Monday 10 (twice) and Wednesday 12 March.
  const RunFacts run{{whole(1, days(70)), whole(2, days(13)), whole(3, days(10)), whole(4, days(3)),
                      whole(5, hours(59)), whole(6, hours(37)), whole(7, hours(1))}};
  EXPECT_THAT(kept(run, {.daily = 3}), ElementsAre(4, 6, 7));
  EXPECT_THAT(kept(run, {.weekly = 3}), ElementsAre(3, 4, 7));
  EXPECT_THAT(kept(run, {.monthly = 2}), ElementsAre(2, 7));
}

TEST(Retention, WithTooFewPeriodsTheOldestStaysToo) {
  EXPECT_THAT(kept({{whole(1, hours(3)), whole(2, hours(2)), whole(3, hours(1))}}, {.daily = 2}),
              ElementsAre(1, 3));
}

TEST(Retention, WithinCountsFromTheNewestThatIsNotInTheFuture) {
  const RunFacts run{
      {whole(1, days(110)), whole(2, days(101)), whole(3, days(100)), whole(4, -days(50))}};
  EXPECT_THAT(kept(run, {.within_seconds = 2UL * 86400}), ElementsAre(2, 3, 4));
}

TEST(Retention, TheBestIsNeverNotANumber) {
  RunFacts run{{whole(1, days(4), std::numeric_limits<double>::quiet_NaN()), whole(2, days(3), 0.5),
                whole(3, days(2), 0.9), whole(4, days(1), 0.7)}};
  run.mode = MetricMode::kMin;
  EXPECT_THAT(kept(run, {.best = 1}), ElementsAre(2, 4));
  run.mode = MetricMode::kMax;
  EXPECT_THAT(kept(run, {.best = 1}), ElementsAre(3, 4));
  run.mode.reset();
  EXPECT_THAT(kept(run, {.best = 1}), ElementsAre(1, 2, 3, 4));
}

TEST(Retention, WithNoMetricBestKeepsNothingExtra) {
  EXPECT_THAT(kept({{whole(1, days(2)), whole(2, days(1))}}, {.best = 5}), ElementsAre(2));
}

TEST(Retention, AfterARollbackTheNewestByEachOrderStays) {
  const RunFacts run{
      {whole(800, days(9)), whole(900, days(8)), whole(100, days(2)), whole(200, days(1))}};
  EXPECT_THAT(kept(run, {.last = 1}), ElementsAre(200, 900));
}

TEST(Retention, RulesAddUp) {
  RunFacts run{.mode = MetricMode::kMin};
  for (const double loss : {0.9, 0.2, 0.8, 0.7, 0.6, 0.5, 0.4, 0.45, 0.5}) {
    const std::int64_t step = std::ssize(run.saves) + 1;
    run.saves.push_back(whole(step, hours(10 - step), loss));
  }
  EXPECT_THAT(kept(run, {.last = 2, .best = 1, .every_steps = 5}), ElementsAre(2, 5, 8, 9));
}

TEST(Retention, TheBestGoesLikeAnyOtherIfNoRuleKeepsIt) {
  const RunFacts run{
      .saves = {whole(1, days(3), 0.9), whole(2, days(2), 0.1), whole(3, days(1), 0.5)},
      .mode = MetricMode::kMin};
  EXPECT_THAT(kept(run, {.last = 1}), ElementsAre(3));
}

TEST(Retention, ADamagedCheckpointDoesNotDisplaceTheLastWholeOne) {
  RunFacts run{{whole(1, days(2)), whole(2, days(2)), unfinished(3, days(2))}};
  run.saves.back().state = CheckpointState::kDamaged;
  EXPECT_THAT(kept(run, {.last = 1}), ElementsAre(2, 3));
}

TEST(Retention, TheNewestResumableStaysBehindCheckpointsOfWeightsOnly) {
  RunFacts run{{whole(1, days(4)), whole(2, days(3)), whole(3, days(2)), whole(4, days(1))}};
  run.saves[2].resumable = run.saves[3].resumable = false;
  EXPECT_THAT(kept(run, {.last = 1}), ElementsAre(2, 4));
}

// Properties, each over many random runs and rules.
class AnyRun : public ::testing::Test {
 protected:
  void for_many(const std::function<void(const RunFacts&, const RetentionRules&)>& check) {
    for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed);
      const RunFacts run = any_run();
      check(run, {maybe(5), maybe(3), maybe(7), maybe(5), maybe(4), maybe(3), maybe(900'000),
                  maybe(150)});
    }
  }

  std::mt19937& random() { return random_; }

 private:
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  std::uint64_t maybe(std::uint64_t most) { return below(3) == 0 ? 1 + below(most) : 0; }

  RunFacts any_run() {
    constexpr std::array kBroken{CheckpointState::kWriting, CheckpointState::kDamaged,
                                 CheckpointState::kUnknown};
    RunFacts run{.mode = below(2) == 0 ? MetricMode::kMin : MetricMode::kMax};
    if (below(4) == 0) run.order = below(2) == 0 ? Order::kStep : Order::kTime;
    const bool has_rollbacks = below(3) == 0;
    const std::int64_t count = below(25);
    for (std::int64_t step = 1; step <= count; ++step) {
      const hours age(has_rollbacks ? below(2000) - 100 : (count - step) * 40 + below(40));
      SaveFacts save = whole(
          step, age, below(4) > 0 ? std::optional(static_cast<double>(below(20))) : std::nullopt);
      save.bytes = 1 + below(30);
      if (below(5) == 0) save.state = kBroken.at(below(3));
      save.resumable = save.state == CheckpointState::kComplete && below(5) > 0;
      if (below(12) == 0) save.hold = "pinned";
      run.saves.push_back(save);
    }
    return run;
  }

  std::mt19937 random_{std::random_device()()};
};

TEST_F(AnyRun, NoRulesKeepEverything) {
  for_many([](const RunFacts& run, const RetentionRules&) {
    EXPECT_EQ(kept(run, {}).size(), run.saves.size());
  });
}

TEST_F(AnyRun, WhatIsHeldUnknownOrFreshlyWrittenStays) {
  for_many([](const RunFacts& run, const RetentionRules& rules) {
    const Steps steps = kept(run, rules);
    for (std::size_t i = 0; i < run.saves.size(); ++i) {
      const SaveFacts& save = run.saves[i];
      const bool is_fresh =
          save.state != CheckpointState::kComplete && save.last_change > kNow - days(1);
      const bool must_stay =
          !save.hold.empty() || save.state == CheckpointState::kUnknown || is_fresh;
      EXPECT_TRUE(!must_stay || steps.contains(static_cast<std::int64_t>(i) + 1)) << i + 1;
    }
  });
}

TEST_F(AnyRun, TheNewestResumableByEitherOrderStays) {
  for_many([](const RunFacts& run, const RetentionRules& rules) {
    std::vector<Position> resumable;
    for (const SaveFacts& save : run.saves) {
      if (save.resumable) resumable.push_back(save.position);
    }
    if (resumable.empty()) return;
    const Position by_time = std::ranges::max(
        resumable, {}, [](const Position& at) { return std::pair(at.saved, at.step); });
    EXPECT_THAT((Steps{resumable.back().step.value_or(0), by_time.step.value_or(0)}),
                IsSubsetOf(kept(run, rules)));
  });
}

TEST_F(AnyRun, RulesAreAUnion) {
  for_many([](const RunFacts& run, RetentionRules rules) {
    rules.max_bytes = 0;
    if (!rules.has_keep_rule()) return;
    Steps each;
    for (const auto rule :
         {&RetentionRules::last, &RetentionRules::best, &RetentionRules::every_steps,
          &RetentionRules::daily, &RetentionRules::weekly, &RetentionRules::monthly,
          &RetentionRules::within_seconds}) {
      RetentionRules alone;
      alone.*rule = rules.*rule;
      if (alone.has_keep_rule()) each.merge(kept(run, alone));
    }
    EXPECT_EQ(kept(run, rules), each);
  });
}

TEST_F(AnyRun, JudgingWhatIsLeftDropsNothingMore) {
  for_many([](RunFacts run, const RetentionRules& rules) {
    const Steps first = kept(run, rules);
    std::erase_if(run.saves, [&](const SaveFacts& save) {
      return !first.contains(save.position.step.value_or(0));
    });
    EXPECT_EQ(kept(run, rules), first);
  });
}

TEST_F(AnyRun, TheOrderOfTheListingDoesNotMatter) {
  for_many([&](RunFacts run, const RetentionRules& rules) {
    const Steps before = kept(run, rules);
    std::ranges::shuffle(run.saves, random());
    EXPECT_EQ(kept(run, rules), before);
  });
}

TEST_F(AnyRun, UnfinishedCheckpointsCostNoWholeOneItsPlace) {
  for_many([](RunFacts run, RetentionRules rules) {
    rules.max_bytes = 0;
    const Steps with = kept(run, rules);
    std::erase_if(run.saves,
                  [](const SaveFacts& save) { return save.state != CheckpointState::kComplete; });
    EXPECT_THAT(kept(run, rules), IsSubsetOf(with));
  });
}

TEST_F(AnyRun, ASizeCapIsMetUnlessOnlyUntouchablesAreLeft) {
  for_many([](const RunFacts& run, RetentionRules rules) {
    if (rules.max_bytes == 0) return;
    const Steps capped = kept(run, rules);
    std::uint64_t bytes = 0;
    for (const std::int64_t step : capped) bytes += run.saves[step - 1].bytes;
    const std::uint64_t cap = std::exchange(rules.max_bytes, 1);
    EXPECT_TRUE(bytes <= cap || capped == kept(run, rules));
    rules.max_bytes = 0;
    EXPECT_THAT(capped, IsSubsetOf(kept(run, rules)));
  });
}

TEST_F(AnyRun, ASizeCapSparesTheBest) {
  for_many([](const RunFacts& run, const RetentionRules&) {
    EXPECT_THAT(kept(run, {.best = 1}), IsSubsetOf(kept(run, {.max_bytes = 1})));
  });
}

}  // namespace
}  // namespace stage
