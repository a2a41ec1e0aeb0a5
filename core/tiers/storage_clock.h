#pragma once

#include "core/tiers/context.h"

namespace stage {

// Returns the time by the file system's clock, since a node's own clock may be far off. The clock
// is read by touching `folder`, which works on a full quota. If that fails, and in a dry run, the
// node's time is returned.
Time storage_time(const Context& context, const Folder& folder);

}  // namespace stage
