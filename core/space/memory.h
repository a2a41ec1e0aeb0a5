#pragma once

#include <cstdint>
#include <optional>

#include <string>
#include "core/tiers/context.h"

namespace stage {

// Returns how many bytes fit in this node's page cache, or on its RAM disk, within the memory limit
// of the caller's job. Returns nothing if no limit is known, not even the node's memory.
std::optional<std::uint64_t> memory_left(const Caller& caller);

// Returns how much a copy may add to the RAM disk that holds the resolved `folder`. That leaves the
// copy its buffers.
std::optional<std::uint64_t> room_in_memory(Context& context, const std::string& folder);

}  // namespace stage
