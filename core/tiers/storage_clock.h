#pragma once

#include "core/tiers/context.h"

namespace stage {

// The time by the clock of the file system, since a node's may be anywhere. It shows when `folder`
// is touched, which takes no room. If that fails, and in a dry run, this is the node's time.
Time storage_time(const Context& context, const Folder& folder);

}  // namespace stage
