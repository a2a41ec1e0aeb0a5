#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policies/room.h"

namespace stage {

class Context;

// The limits on what is written to the resolved `folder`, which need not exist, for `group`.
// The first is always "disk", where the limit less the use is what this user may still write. Then
// come "memory", where that limits a RAM disk further, and the sources of the folder's tier, which
// are asked at once. One that is missing, hangs or prints nonsense gives a warning and no entry.
// Throws only if the folder's file system cannot be looked at, or on a request to stop.
std::vector<Quota> read_quotas(Context& context, const std::string& folder, std::uint32_t group,
                               std::chrono::milliseconds patience = std::chrono::seconds(10));

}  // namespace stage
