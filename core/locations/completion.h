#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// Returns shell completions for a location that begins with `start`: tiers, entries of `names:`,
// items, models and paths. A folder ends in a slash, and a tier in a colon. The caller must drop
// the results that do not begin with `start`. No remote is contacted.
std::vector<std::string> locations_like(Context& context, const std::string& start);

}  // namespace stage
