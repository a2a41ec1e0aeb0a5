#pragma once

#include <cstdint>
#include <optional>

#include "core/tiers/context.h"

namespace stage {

// Returns how many bytes fit in this node's page cache, or on its RAM disk, within the memory limit
// of the caller's job. Returns nothing if no limit is known, not even the node's memory.
std::optional<std::uint64_t> memory_left(const Caller& caller);

}  // namespace stage
