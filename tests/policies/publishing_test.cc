#include "policies/publishing.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

VersionFacts same_version(ItemCondition condition) {
  return {.content = ContentMatch::kSame, .condition = condition};
}

TEST(JudgeVersion, AsksForTheContentAndThenForTheCondition) {
  EXPECT_EQ(judge_version({}), VersionVerdict::kCompare);
  EXPECT_EQ(judge_version({.content = ContentMatch::kSame}), VersionVerdict::kInspect);
  EXPECT_EQ(judge_version({.content = ContentMatch::kDifferent}), VersionVerdict::kPassOver);
}

TEST(JudgeVersion, ReadsNothingOfAVersionThatCannotServe) {
  EXPECT_EQ(judge_version({.is_in_other_form = true}), VersionVerdict::kPassOver);
  EXPECT_EQ(judge_version({.may_be_dropped = true}), VersionVerdict::kPassOver);
  EXPECT_EQ(judge_version({.was_damaged = true}), VersionVerdict::kPassOver);
  EXPECT_EQ(judge_version({.was_damaged = true, .accepts_damage = true}), VersionVerdict::kCompare);
}

TEST(JudgeVersion, UsesAnIntactOneMendsAThinnedOneAndLeavesAnEditedOne) {
  EXPECT_EQ(judge_version(same_version(ItemCondition::kIntact)), VersionVerdict::kUse);
  EXPECT_EQ(judge_version(same_version(ItemCondition::kLostFiles)), VersionVerdict::kMend);
  EXPECT_EQ(judge_version(same_version(ItemCondition::kEdited)), VersionVerdict::kLeaveEdited);
}

TEST(JudgeVersion, UsesATeammatesVersionButDoesNotMendIt) {
  VersionFacts theirs = same_version(ItemCondition::kIntact);
  theirs.is_mine = false;
  EXPECT_EQ(judge_version(theirs), VersionVerdict::kUse);
  theirs.condition = ItemCondition::kLostFiles;
  EXPECT_EQ(judge_version(theirs), VersionVerdict::kLeaveToOwner);
}

TEST(VersionNames, ContentReturnsToItsOldPath) {
  using enum NameUse;
  EXPECT_TRUE(prefers_versioned_name(kFree, kThisContent));
  EXPECT_TRUE(prefers_versioned_name(kOtherContent, kThisContent));
  EXPECT_FALSE(prefers_versioned_name(kThisContent, kThisContent));
  EXPECT_FALSE(prefers_versioned_name(kFree, kFree));
  EXPECT_FALSE(prefers_versioned_name(kFree, kOtherContent));
}

TEST(JudgeLoss, ASourceThatLacksOldFilesIsThinnedUnlessItWasSavedAnew) {
  EXPECT_EQ(judge_loss({}), LossVerdict::kWhole);
  EXPECT_EQ(judge_loss({.lacks_old_files = true}), LossVerdict::kThinned);
  EXPECT_EQ(judge_loss({.lacks_old_files = true, .is_saved_anew = true}), LossVerdict::kWhole);
}

TEST(JudgeLoss, ARescueShowsALossButNeverThatItWasAccepted) {
  EXPECT_EQ(judge_loss({.copy_took_what_was_left = true}), LossVerdict::kAskOlderCopy);
  EXPECT_EQ(judge_loss({.lacks_old_files = true, .copy_took_what_was_left = true}),
            LossVerdict::kThinned);
}

CopyFacts existing_copy(ContentMatch content, bool updates) {
  return {.holder = PathHolder::kSameType, .updates = updates, .content = content};
}

TEST(JudgeCopy, CreatesOnlyAtAPathThatIsFreeAndWasNeverPrinted) {
  EXPECT_EQ(judge_copy({}), CopyVerdict::kCreate);
  EXPECT_EQ(judge_copy({.updates = true, .is_reserved = true}), CopyVerdict::kRefuseReserved);
  EXPECT_EQ(judge_copy({.holder = PathHolder::kOtherType}), CopyVerdict::kRefuseType);
  EXPECT_EQ(judge_copy({.is_in_other_form = true}), CopyVerdict::kRefuseForm);
}

TEST(JudgeCopy, ReplacesWhatDiffersOnlyWithUpdate) {
  EXPECT_EQ(judge_copy(existing_copy(ContentMatch::kUnknown, false)), CopyVerdict::kCompare);
  EXPECT_EQ(judge_copy(existing_copy(ContentMatch::kSame, false)), CopyVerdict::kKeep);
  EXPECT_EQ(judge_copy(existing_copy(ContentMatch::kSame, true)), CopyVerdict::kKeep);
  EXPECT_EQ(judge_copy(existing_copy(ContentMatch::kDifferent, false)),
            CopyVerdict::kRefuseContent);
  EXPECT_EQ(judge_copy(existing_copy(ContentMatch::kDifferent, true)), CopyVerdict::kUpdate);
}

TEST(JudgeCopy, AnUpdateAlsoCarriesExecuteBitsAndTheManifest) {
  CopyFacts copy = existing_copy(ContentMatch::kSame, true);
  copy.has_stale_manifest = true;
  EXPECT_EQ(judge_copy(copy), CopyVerdict::kUpdateManifest);
  copy.has_other_execute_bits = true;
  EXPECT_EQ(judge_copy(copy), CopyVerdict::kUpdate);
  copy.updates = false;
  EXPECT_EQ(judge_copy(copy), CopyVerdict::kKeep);
}

TEST(JudgeCopy, NeverUpdatesAVersion) {
  CopyFacts version = existing_copy(ContentMatch::kSame, false);
  version.is_version = true;
  EXPECT_EQ(judge_copy(version), CopyVerdict::kKeep);
  version.updates = true;
  EXPECT_EQ(judge_copy(version), CopyVerdict::kRefuseVersion);
}

TEST(RunFolder, TheFirstRunGetsThePlainNameAndEveryRunKeepsItsFolder) {
  EXPECT_TRUE(takes_plain_folder({FolderUse::kNobody, false}));
  EXPECT_TRUE(takes_plain_folder({FolderUse::kThisRun, true}));
  EXPECT_FALSE(takes_plain_folder({FolderUse::kNobody, true}));
  EXPECT_FALSE(takes_plain_folder({FolderUse::kOther, false}));
}

}  // namespace
}  // namespace stage
