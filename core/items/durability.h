#pragma once

#include <string>

#include "core/items/listing.h"
#include "core/tiers/context.h"

namespace stage {

// Makes the names in `root`, and in the folders that `contents` lists, durable. A command that
// failed or was killed while mending an item may have put files in place without that.
void sync_folders(Context& context, const std::string& root, const Contents& contents);

// Syncs all that it lists. What other programs wrote may still be only in the page cache.
void sync_files(Context& context, Listing& listing);

// Syncs the resolved file or tree `path`, and the names that lead to it in its tier. For what is to
// stand in for something that is deleted.
void make_durable(Context& context, const std::string& path);

// Whether it lists a link or an empty folder. Unlike a file, one that a killed mend put back has no
// new stamp to show for it.
bool has_unstamped_names(const Contents& contents);

}  // namespace stage
