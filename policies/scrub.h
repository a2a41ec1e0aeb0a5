#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "policies/purge.h"

namespace stage {

struct ScrubCandidate {
  std::uint64_t bytes = 0;
  Time last_read;  // When it was last verified, or else published.
};

// Chooses the items to verify: those unread for longest, up to `share` (0 to 1) of all bytes.
std::vector<std::size_t> choose_to_scrub(std::span<const ScrubCandidate> candidates, double share);

}  // namespace stage
