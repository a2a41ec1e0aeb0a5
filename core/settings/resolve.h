#pragma once

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

namespace stage {

// Makes the settings from interpreted assignments, of which the last for each key wins. Expands
// variables, and checks whatever involves more than one key. Throws Failure::kUsage.
// Requires: `assignments` begin with the defaults.
Settings resolve_settings(const Layer& assignments, const Environment& environment);

}  // namespace stage
