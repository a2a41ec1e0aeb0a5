#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

struct PinResult {
  std::string path;
  bool has_changed = false;
};

// Pins an item, a checkpoint or a whole run, so that no policy deletes it or its copies.
PinResult pin_location(Context& context, const std::string& location);
// Removes the caller's own pin. Warns if another pin or a lease still covers the location.
PinResult unpin_location(Context& context, const std::string& location);

}  // namespace stage
