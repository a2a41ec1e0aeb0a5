#include "policies/shares.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace stage {
namespace {

using ::testing::ElementsAre;

constexpr std::uint64_t kPiece = 100;

PendingFile divisible(std::uint64_t pieces) { return {pieces, pieces * kPiece, true}; }
PendingFile whole(std::uint64_t pieces) { return {pieces, pieces * kPiece, false}; }

TEST(Shares, OneLargeFileIsCutIntoLongRuns) {
  EXPECT_THAT(share_out(std::vector{divisible(10)}, 2),
              ElementsAre(Share{{0, 0, 5}}, Share{{0, 5, 5}}));
}

TEST(Shares, EqualShardsStayWhole) {
  EXPECT_THAT(share_out(std::vector(4, divisible(3)), 2),
              ElementsAre(Share{{0, 0, 3}, {1, 0, 3}}, Share{{2, 0, 3}, {3, 0, 3}}));
}

TEST(Shares, WhatCanBeDividedEvensOutWhatCannot) {
  EXPECT_THAT(share_out(std::vector{divisible(6), whole(4)}, 2),
              ElementsAre(Share{{0, 0, 1}, {1, 0, 4}}, Share{{0, 1, 5}}));
}

TEST(Shares, AWorkerWithNothingToDoGetsNone) {
  EXPECT_THAT(share_out(std::vector{whole(9)}, 4), ElementsAre(Share{{0, 0, 9}}));
  EXPECT_THAT(share_out({}, 4), ElementsAre());
}

TEST(Shares, EachPieceIsDealtOnceAndNobodyHasFarMoreThanTheirPart) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::size_t workers = 1 + random() % 9;
    std::vector<PendingFile> pending_files(1 + random() % 12);
    std::vector<std::vector<int>> times_dealt;
    std::uint64_t total = 0;
    std::uint64_t largest_unit = 1;
    for (PendingFile& pending : pending_files) {
      pending = random() % 3 == 0 ? whole(1 + random() % 20) : divisible(1 + random() % 50);
      times_dealt.emplace_back(pending.pieces);
      total += pending.pieces;
      if (!pending.is_divisible) largest_unit = std::max(largest_unit, pending.pieces);
    }

    const std::vector<Share> shares = share_out(pending_files, workers);

    EXPECT_LE(shares.size(), workers);
    for (const Share& share : shares) {
      std::uint64_t load = 0;
      for (const auto& [pending, first, count] : share) {
        EXPECT_TRUE(pending_files[pending].is_divisible || count == pending_files[pending].pieces);
        for (std::uint64_t i = first; i < first + count; ++i) ++times_dealt[pending].at(i);
        load += count;
      }
      EXPECT_LE(load, total / workers + largest_unit);
      EXPECT_EQ(std::ranges::adjacent_find(share, std::greater_equal(), &PieceRange::pending),
                share.end());
    }
    EXPECT_THAT(times_dealt, ::testing::Each(::testing::Each(1)));
  }
}

}  // namespace
}  // namespace stage
