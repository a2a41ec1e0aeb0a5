#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "policies/room.h"

namespace stage {

class Context;

// Returns the limits on what `group` may write to the resolved `folder`, which need not exist.
// The first is always "disk", whose limit less its use is what this user may still write. "memory"
// follows if the job's memory limits a RAM disk further. Then come the quota sources of the
// folder's tier, which are all asked at once. A source that is missing, hangs or prints nonsense
// gives a warning and no entry. Throws only if the folder's file system fails, or on a request to
// stop.
std::vector<Quota> read_quotas(Context& context, const std::string& folder, std::uint32_t group,
                               std::chrono::milliseconds time_limit = std::chrono::seconds(10));

}  // namespace stage
