#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace stage {

// For each byte of a bitmap, the control of a 16-byte shuffle.
using Shuffles = std::array<std::array<std::uint8_t, 16>, 256>;

// For the first and the second eight of sixteen values. Brings those whose bit is clear to the
// lower half, and the others to the upper.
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

// For the first and the second byte of sixteen bits. In the sum of the two, a lane that takes the
// k-th of the ones holds k, and a lane that takes the k-th of the zeros holds ~k. Each grows by one
// with every set bit before it, which is why the first byte's share in the upper half is a sum.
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
