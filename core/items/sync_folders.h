#pragma once

#include <string>

#include "core/context.h"
#include "core/items/contents.h"

namespace stage {

// Makes the names in `root`, and in the folders that `contents` lists, durable. A command that
// failed or was killed while mending an item may have put files in place without that.
void sync_folders(Context& context, const std::string& root, const Contents& contents);

}  // namespace stage
