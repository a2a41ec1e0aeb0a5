#include "policies/progress.h"

#include <gtest/gtest.h>

#include <vector>

namespace stage {
namespace {

// Saved an hour apart, in this order.
std::vector<NumberedSave> numbered(const std::vector<std::int64_t>& numbers,
                                   const std::vector<Key>& recorded = {}) {
  std::vector<NumberedSave> saves;
  for (std::size_t i = 0; i < numbers.size(); ++i)
    saves.push_back(
        {{numbers[i], Time(std::chrono::hours(i))}, recorded.empty() ? Key() : recorded[i]});
  return saves;
}

TEST(Progress, EvenStepsThatRiseWithTimeAreEvidence) {
  EXPECT_TRUE(counts_progress(numbered({100, 200, 300}), Label::kNone));
  EXPECT_TRUE(counts_progress(numbered({99, 499, 599, 699, 737}), Label::kNone));
  EXPECT_FALSE(counts_progress(numbered({100, 300, 200}), Label::kNone));
}

TEST(Progress, FoldsSeedsSizesAndYearsAreNot) {
  for (const std::vector<std::int64_t>& numbers :
       std::vector<std::vector<std::int64_t>>{{0, 1, 2, 3, 4},
                                              {42, 123, 1234},
                                              {18, 34, 50},
                                              {128, 256, 512},
                                              {2023, 2024, 2025},
                                              {100, 200}})
    EXPECT_FALSE(counts_progress(numbered(numbers), Label::kNone)) << numbers.front();
}

TEST(Progress, ACountInsideIsEvidenceOnlyIfItIsTheNumber) {
  EXPECT_TRUE(counts_progress(numbered({1, 2}, {{0, {}}, {1, {}}}), Label::kNone));
  // Folds that stopped early, each later than the one before.
  EXPECT_FALSE(counts_progress(numbered({0, 1, 2}, {{7, {}}, {9, {}}, {12, {}}}), Label::kNone));
}

TEST(Progress, ContentsOverruleAWeakLabelButNoStrongOne) {
  const std::vector<NumberedSave> folds = numbered({0, 1}, {{9, 630}, {9, 630}});
  EXPECT_TRUE(counts_progress(numbered({0, 1}), Label::kWeak));
  EXPECT_FALSE(counts_progress(folds, Label::kWeak));
  EXPECT_TRUE(counts_progress(folds, Label::kStrong));
  // Two steps of one epoch.
  EXPECT_TRUE(counts_progress(numbered({100, 200}, {{0, {}}, {0, {}}}), Label::kWeak));
}

}  // namespace
}  // namespace stage
