#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// What may be meant by a location that begins with `start`: tiers, `names:`, items, models and
// paths. A folder ends in a slash, and a tier in a colon. The caller leaves out what does not begin
// with `start`. Asks no remote.
std::vector<std::string> locations_like(Context& context, const std::string& start);

}  // namespace stage
