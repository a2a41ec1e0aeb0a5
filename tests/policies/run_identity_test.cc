#include "policies/run_identity.h"

#include <gtest/gtest.h>

#include <chrono>
#include <vector>

namespace stage {
namespace {

using std::chrono::days;
using std::chrono::hours;

constexpr Time kThen{days(20'000)};

// A trainer that keeps only its last save, a day on.
ContinuityFacts rotating() {
  return {.is_same_folder = true,
          .purge_after = days(40),
          .last = {.step = 100, .saved = kThen},
          .first = {.step = 200, .saved = kThen + days(1)}};
}

TEST(Continuity, RisingStepsCountOnlyInAFolderThatWasNeverEmptied) {
  EXPECT_TRUE(continues_run(rotating()));
  const std::vector<void (*)(ContinuityFacts&)> doubts{
      [](ContinuityFacts& facts) { facts.was_emptied = true; },
      [](ContinuityFacts& facts) { facts.is_same_folder = false; },
      [](ContinuityFacts& facts) { facts.first.step = 100; },
      [](ContinuityFacts& facts) { facts.first.saved = kThen + days(40); },
      [](ContinuityFacts& facts) { facts.first.saved = kThen + days(8); },
      [](ContinuityFacts& facts) { facts.has_kept_log = false; },
      [](ContinuityFacts& facts) { facts.continues_log = false; }};
  for (const auto doubt : doubts) {
    ContinuityFacts facts = rotating();
    doubt(facts);
    EXPECT_FALSE(continues_run(facts));
    facts.shares_checkpoint = true;
    EXPECT_TRUE(continues_run(facts));
    facts.has_other_origin = true;
    EXPECT_FALSE(continues_run(facts));
  }
}

TEST(Continuity, AResumeCountsForAWeekAndOnlyForHigherSteps) {
  ContinuityFacts facts = rotating();
  facts.was_emptied = true;
  facts.resumed = facts.first.saved - days(6);
  EXPECT_FALSE(continues_run(facts));
  facts.is_resumed_from_copy = true;
  EXPECT_TRUE(continues_run(facts));
  facts.resumed = facts.first.saved - days(8);
  EXPECT_FALSE(continues_run(facts));
  facts.resumed = facts.first.saved;
  facts.first.step = 50;
  EXPECT_FALSE(continues_run(facts));
}

TEST(Continuity, AWatchCountsOnlyIfItHasSeenTheRunCheckpoint) {
  ContinuityFacts facts = rotating();
  facts.is_same_folder = false;
  facts.watched_since = kThen - hours(1);
  EXPECT_TRUE(continues_run(facts));
  facts.watched_since = kThen + hours(1);
  EXPECT_FALSE(continues_run(facts));
}

TEST(Continuity, AFolderThatIsTheCheckpointMayBeReplacedWithinADay) {
  ContinuityFacts facts{
      .is_folder_the_save = true, .last = {.saved = kThen}, .first = {.saved = kThen + hours(23)}};
  EXPECT_TRUE(continues_run(facts));
  facts.first.saved = kThen + hours(25);
  EXPECT_FALSE(continues_run(facts));
}

TEST(SaveTimes, UndoesNewTimesButNotALaterSaveOfALowerStep) {
  const Time touched = kThen + days(9);
  const std::vector<SeenSave> seen{{"b", {.step = 200}, kThen, touched}};
  const SaveTimes times(seen);
  EXPECT_EQ(times.first_saved("b", {.step = 200}, touched), kThen);
  EXPECT_EQ(times.first_saved("a", {.step = 100}, touched), kThen);
  EXPECT_EQ(times.first_saved("c", {.step = 300}, touched), touched);
  EXPECT_EQ(times.first_saved("a", {.step = 100}, touched + hours(1)), touched + hours(1));
  EXPECT_EQ(times.first_saved("b", {.step = 200}, touched + hours(1)), touched + hours(1));
}

TEST(Renamed, GoesByTheInnermostRenameAndByWholeNames) {
  const std::vector<Rename> renames{{"/a", "/b"}, {"/a/new", "/a/new"}, {"/b", "/a"}};
  EXPECT_EQ(renamed(renames, "/a/x"), "/b/x");
  EXPECT_EQ(renamed(renames, "/b"), "/a");
  EXPECT_EQ(renamed(renames, "/a/new/x"), "/a/new/x");
  EXPECT_EQ(renamed(renames, "/ab"), "/ab");
}

}  // namespace
}  // namespace stage
