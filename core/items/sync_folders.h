#pragma once

#include <string>

#include "core/context.h"
#include "core/items/contents.h"

namespace stage {

// Makes the names in `root`, and in the folders that `contents` lists, durable. A command that
// failed or was killed while mending an item may have put files in place without that.
void sync_folders(Context& context, const std::string& root, const Contents& contents);

// Whether it lists a link or an empty folder. Unlike a file, one that was put back by such a
// command has no new stamp to show for it.
bool has_unstamped_names(const Contents& contents);

}  // namespace stage
