#include "policies/restarting.h"

#include <gtest/gtest.h>

#include <array>

namespace stage {
namespace {

bool yes() { return true; }
bool no() { return false; }

FallbackFacts unexplained_loss() {
  return {.run_exists = true, .is_copy_resumable = true, .was_dropped = no, .may_be_purged = no};
}

TEST(TheLossOfACheckpoint, InAnEmptiedRunIsExplainedOnlyByThePurge) {
  FallbackFacts facts = unexplained_loss();
  facts.was_dropped = yes;
  EXPECT_EQ(explain_loss(facts), std::nullopt);

  facts.may_be_purged = yes;
  EXPECT_EQ(explain_loss(facts), "the purge may have taken it");
}

TEST(TheLossOfACheckpoint, IsExplainedByARuleIfOthersRemain) {
  FallbackFacts facts = unexplained_loss();
  facts.run_has_checkpoints = true;
  EXPECT_EQ(explain_loss(facts), std::nullopt);

  facts.was_dropped = yes;
  EXPECT_EQ(explain_loss(facts), "a rule removed it");
}

TEST(TheLossOfACheckpoint, IsExplainedByAMoveButTheLossOfItsRunsFolderIsNot) {
  FallbackFacts facts = unexplained_loss();
  facts.was_moved = true;
  EXPECT_EQ(explain_loss(facts), "it was moved");

  facts.run_exists = false;
  EXPECT_EQ(explain_loss(facts), std::nullopt);
  facts.was_the_run_folder = true;
  EXPECT_EQ(explain_loss(facts), "it was moved");
}

TEST(TheLossOfACheckpoint, IsExplainedByANamesakeOnlyIfThatIsNoNewExperiment) {
  FallbackFacts facts = unexplained_loss();
  FallbackFacts::SameNamed& namesake =
      facts.namesakes.emplace_back(FallbackFacts::SameNamed{false, true, no});
  EXPECT_EQ(explain_loss(facts), std::nullopt);

  facts.is_copy_resumable = false;
  EXPECT_EQ(explain_loss(facts), "it is being overwritten");
  namesake.may_be_thinned = yes;
  EXPECT_EQ(explain_loss(facts), "the purge may have taken some of it");
  namesake.is_the_original = true;
  EXPECT_EQ(explain_loss(facts), "it has been damaged since it was copied");
}

std::optional<std::string> no_trace(bool /*with_weights*/) { return std::nullopt; }
std::optional<std::string> stray_file(bool with_weights) {
  return with_weights ? "weights or state" : "state";
}

TEST(AFreshStart, IsForbiddenByAPointerOrByTheMemoryOfASave) {
  FreshStartFacts facts{.allows_none = true, .find_trace = no_trace};
  EXPECT_EQ(evidence_of_finished_save(facts), std::nullopt);

  facts.finished_save = "step-1";
  EXPECT_EQ(evidence_of_finished_save(facts), "it once had step-1");
  facts.missing_pointee = "step-2";
  EXPECT_EQ(evidence_of_finished_save(facts), "a file or link of its trainer points to step-2");
}

TEST(AFreshStart, IsAllowedAfterAnUnfinishedFirstSaveUnlessThePurgeMayHaveThinnedIt) {
  std::array saves{ResumeFacts{.path = "step-1", .state = CheckpointState::kWriting}};
  const FreshStartFacts facts{.checkpoints = saves, .allows_none = true, .find_trace = no_trace};
  EXPECT_EQ(evidence_of_finished_save(facts), std::nullopt);

  saves[0].may_be_thinned = true;
  EXPECT_EQ(evidence_of_finished_save(facts), "step-1 is old enough to have been purged");
  saves[0].was_finished = true;
  EXPECT_EQ(evidence_of_finished_save(facts), "step-1 was saved");
}

TEST(AFreshStart, SearchesForStrayFilesOnlyIfItCouldOtherwiseSucceed) {
  FreshStartFacts facts{.find_trace = stray_file};
  EXPECT_EQ(evidence_of_finished_save(facts), std::nullopt);

  facts.allows_none = true;
  EXPECT_EQ(evidence_of_finished_save(facts), "weights or state");
  facts.has_unread_places = true;
  EXPECT_EQ(evidence_of_finished_save(facts), std::nullopt);
}

TEST(AFreshStart, OfATrainerThatSavesOnlyWeightsIsForbiddenOnlyByTrainingState) {
  const std::array saves{ResumeFacts{.was_finished = true, .is_never_resumable = true}};
  FreshStartFacts facts{.checkpoints = saves,
                        .allows_none = true,
                        .missing_pointee = "step-2",
                        .find_trace = no_trace};
  EXPECT_EQ(evidence_of_finished_save(facts), std::nullopt);

  facts.find_trace = stray_file;
  EXPECT_EQ(evidence_of_finished_save(facts), "state");
}

}  // namespace
}  // namespace stage
