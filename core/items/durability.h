#pragma once

#include <string>

#include "core/items/listing.h"
#include "core/tiers/context.h"

namespace stage {

// Makes the names in `root`, and in the folders that `contents` lists, durable. A repair that
// failed or was killed may have put files in place without syncing their folders.
void sync_folders(Context& context, const std::string& root, const Contents& contents);

// Syncs every listed file and folder. What other programs wrote may still be only in the page
// cache.
void sync_files(Context& context, Listing& listing);

// Syncs the resolved file or tree `path`, and the folders above it in its tier. Call this on a copy
// before deleting the data that it replaces.
void make_durable(Context& context, const std::string& path);

// Whether `contents` has a link or an empty folder. These have no stamps, so nothing shows that a
// killed repair put one back without syncing it.
bool has_unstamped_names(const Contents& contents);

}  // namespace stage
