#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace stage {

// The control vector of a 16-byte shuffle, for each value of one byte of a bitmap.
using Shuffles = std::array<std::array<std::uint8_t, 16>, 256>;

// Table 0 is for the first eight of sixteen values, and table 1 for the second eight. A shuffle
// moves the values whose bit is clear to the lower half, and the other values to the upper half.
alignas(64) inline constexpr auto kPartitionShuffles = [] {
  std::array<Shuffles, 2> halves{};
  for (unsigned mask = 0; mask < 256; ++mask) {
    std::array<unsigned, 2> next{0, 8};
    for (std::uint8_t lane = 0; lane < 8; ++lane) {
      const unsigned place = next[(mask >> lane) & 1]++;
      halves[0][mask][place] = lane;
      halves[1][mask][place] = lane + 8;
    }
  }
  return halves;
}();

// Table 0 is for the first byte of a 16-bit mask, and table 1 for the second. The control vector is
// the sum of the two entries. In it, a lane that takes the k-th of the ones holds k, and a lane
// that takes the k-th of the zeros holds ~k. Both grow by one with each set bit before the lane, so
// the first byte adds its count of set bits to the whole upper half.
alignas(64) inline constexpr auto kMergeShuffles = [] {
  std::array<Shuffles, 2> halves{};
  for (unsigned mask = 0; mask < 256; ++mask) {
    for (unsigned lane = 0; lane < 8; ++lane) {
      const unsigned ones_before = std::popcount(mask & ((1U << lane) - 1));
      const bool is_one = ((mask >> lane) & 1) != 0;
      halves[0][mask][lane] = static_cast<std::uint8_t>(ones_before + (is_one ? 0 : ~lane));
      halves[0][mask][lane + 8] = static_cast<std::uint8_t>(std::popcount(mask));
      halves[1][mask][lane + 8] =
          static_cast<std::uint8_t>(ones_before + (is_one ? 0 : ~(lane + 8)));
    }
  }
  return halves;
}();

}  // namespace stage
