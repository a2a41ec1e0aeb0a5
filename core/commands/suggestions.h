#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

// What a user may mean: for shell completion, and for a location that was not found. Whatever
// cannot be read is skipped, and no remote is contacted.

namespace stage {

// Returns completions for a location that begins with `start`: tiers, entries of `names:`, items,
// models, tags, runs and paths. A folder ends in a slash, and a tier in a colon. The caller must
// drop the results that do not begin with `start`.
std::vector<std::string> locations_like(Context& context, const std::string& start);

// Returns the few existing locations that the user may have meant by `typed`. There are none if
// `typed` itself exists.
std::vector<std::string> locations_near(Context& context, const std::string& typed);

}  // namespace stage
