#pragma once

#include <vector>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// The settings that result from interpreted `assignments`, of which the last for each key wins.
// Fills in variables, and checks what involves more than one key. Throws Failure::kUsage.
// Requires: `assignments` begin with the defaults, and say which `site` it is.
Settings resolve_settings(const std::vector<Assignment>& assignments,
                          const Environment& environment);

}  // namespace stage
