#pragma once

#include <cstdint>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

struct SaveUsage {
  std::uint64_t bytes = 0;
  // The earliest among its files and folders. A folder's atime still shows the age after a purge.
  Time purge_clock = Time::max();
  Time last_change = Time::min();
};

// Looks at every file of the save, and opens none. Unlike usage_now(), which tells what a deletion
// would take, it follows a member that is a link.
SaveUsage usage_of_save(Context& context, const FoundCheckpoint& save);

}  // namespace stage
