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

// Returns `error`, which says that `typed` was not found, with a better remedy if there is one:
// that it is in the trash, or the few existing locations that the user may have meant.
Error with_suggestions(Context& context, const Error& error, const std::string& typed);

}  // namespace stage
