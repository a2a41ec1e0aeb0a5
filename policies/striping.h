#pragma once

#include <algorithm>
#include <cstdint>

namespace stage {

// Returns over how many of Lustre's servers a file should be spread if nobody has chosen a layout.
// One server would limit every reader of a large shard to its own speed, but each further stripe
// costs a request whenever the file is looked at.
constexpr unsigned stripes_for(std::uint64_t file_bytes) {
  constexpr std::uint64_t kBytesPerStripe = std::uint64_t{256} << 20;
  constexpr std::uint64_t kMaxStripes = 32;
  return static_cast<unsigned>(std::clamp<std::uint64_t>(
      (file_bytes + kBytesPerStripe - 1) / kBytesPerStripe, 1, kMaxStripes));
}

}  // namespace stage
