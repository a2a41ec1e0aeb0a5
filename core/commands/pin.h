#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

struct Pinning {
  std::string path;
  bool has_changed = false;
};

// Keeps an item, a checkpoint or a whole run, and its copies, from every policy.
Pinning pin_location(Context& context, const std::string& location);
// Takes back the caller's own pin. Says so if something else still holds the place.
Pinning unpin_location(Context& context, const std::string& location);

}  // namespace stage
