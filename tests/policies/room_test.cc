#include "policies/room.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "policies/lease.h"
#include "policies/scrub.h"

namespace stage {
namespace {

using std::chrono::days;

TEST(Room, IsTheLeastOfAllLimitsButHints) {
  const std::array<Quota, 4> quotas{{{kDisk, {100, 0}, 1000},
                                     {"lfs project", {450, 0}, 500},
                                     {kBudget, {0, 9}, {}, 10},
                                     {"cindata", {500, 0}, 500, {}, true}}};
  EXPECT_EQ(shortfall(quotas, {50, 0}, Margin::kNone), Amount());
  EXPECT_EQ(shortfall(quotas, {80, 0}, Margin::kNone), (Amount{30, 0}));
  EXPECT_EQ(shortfall(quotas, {0, 3}, Margin::kNone).files, 2);
}

TEST(Room, ATenthStaysFreeOfTheQuotaOrElseOfTheDisk) {
  const Quota disk{kDisk, {9500, 0}, 10000};
  EXPECT_EQ(shortfall(std::array{disk}, {10, 0}, Margin::kTenth), (Amount{510, 0}));
  const Quota project{"lfs project", {800, 0}, 1000};
  EXPECT_EQ(shortfall(std::array{disk, project}, {100, 0}, Margin::kTenth), Amount());
  EXPECT_EQ(shortfall(std::array{disk, project}, {101, 0}, Margin::kTenth), (Amount{1, 0}));
}

TEST(Room, AHugeFigureDoesNotWrapAround) {
  EXPECT_GT(shortfall({kBudget, {UINT64_MAX, 0}, 100}, {5, 0}).bytes, 0);
}

void check_freeing(std::mt19937 random) {
  std::vector<EvictionCandidate> occupants;
  std::vector<bool> may_go;
  std::uint64_t spare = 0;
  for (std::size_t count = random() % 12; count > 0; --count) {
    occupants.push_back({{1 + random() % 50, 1}, Time(days(random() % 100)), random() % 4 == 0});
    may_go.push_back(random() % 3 > 0);
    spare += may_go.back() ? occupants.back().size.bytes : 0;
  }
  const std::uint64_t needed = random() % 200;
  const auto chosen =
      choose_to_free(occupants, {needed, 0}, [&](std::size_t i) { return may_go[i]; });
  ASSERT_EQ(chosen.has_value(), spare >= needed);
  if (!chosen) return;

  const auto rank = [&](std::size_t i) {
    return std::pair(!occupants[i].is_trash, occupants[i].last_use);
  };
  std::uint64_t freed = 0;
  for (const std::size_t i : *chosen) {
    EXPECT_TRUE(may_go[i]);
    EXPECT_LT(freed, needed) << "one more went than had to";
    freed += occupants[i].size.bytes;
    may_go[i] = false;
  }
  EXPECT_GE(freed, needed);
  for (std::size_t i = 0; i < occupants.size(); ++i) {
    EXPECT_TRUE(!may_go[i] || chosen->empty() || rank(i) >= rank(chosen->back()))
        << "an older one stayed";
  }
}

TEST(Room, IsMadeFromTrashThenTheLeastRecentlyUsedAndOnlyIfEnough) {
  for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    check_freeing(std::mt19937(seed));
  }
}

TEST(Lease, LastsUntilItsTermAndItsJobAreBothOver) {
  const Time end(days(100));
  EXPECT_TRUE(lease_lasts(end, JobState::kOver, end - days(1)));
  EXPECT_FALSE(lease_lasts(end, JobState::kOver, end));
  EXPECT_TRUE(lease_lasts(end, JobState::kAlive, end + days(365)));
  EXPECT_TRUE(lease_lasts(end, JobState::kUnknown, end + days(13)));
  EXPECT_FALSE(lease_lasts(end, JobState::kUnknown, end + days(14)));
}

TEST(Scrub, ReadsEverythingWithinOneTurnOfItsShare) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<ScrubCandidate> items(1 + random() % 80);
    for (ScrubCandidate& item : items) item = {1 + random() % 1000, Time(days(random() % 50))};
    const Time start(days(100));
    for (int night = 0; night < 10; ++night) {
      const std::vector<std::size_t> chosen = choose_to_scrub(items, 0.1);
      EXPECT_TRUE(items.size() < 20 || chosen.size() < items.size() / 2) << seed;
      for (const std::size_t i : chosen) items[i].last_read = start + days(night);
    }
    EXPECT_GE(std::ranges::min(items, {}, &ScrubCandidate::last_read).last_read, start) << seed;
    EXPECT_THAT(choose_to_scrub(items, 0), ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace stage
