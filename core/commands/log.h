#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/records/history.h"

namespace stage {

struct LogResult {
  std::vector<Event> events;  // The oldest first.
  // If the location is gone: where its data is now, or what may have taken it.
  std::string whereabouts;
};

// Returns what was done to `location`, to what lies in it, and to its copies; or without a
// location, to anything. The location need not exist any more. Reads no payload.
LogResult read_log(Context& context, const std::optional<std::string>& location);

}  // namespace stage
