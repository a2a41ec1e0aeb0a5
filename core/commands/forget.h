#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

struct Forgotten {
  std::string run;
  std::vector<std::string> copies;  // They stay, but are no longer this path's.
};

// Makes a run's path that of a new run: it has no copies, no order and no past.
Forgotten forget(Context& context, const std::string& run);

}  // namespace stage
