#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// What the caller's next sweep will do with a path.
struct Forecast {
  std::string action;  // "keep", or the verb of a step, such as "trash", "evict" or "rescue".
  std::string reason;
};

// Plans as a sweep would today, but only for the tracked path whose rules cover the resolved
// `path`, or else for its tier. Writes nothing.
Forecast forecast(Context& context, const std::string& path);

}  // namespace stage
