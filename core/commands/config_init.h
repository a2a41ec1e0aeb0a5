#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// The usual keys, all commented out, so that the file changes nothing until it is edited.
std::string first_settings();

// Writes those as the user's own settings file, and returns its path. Throws Failure::kUsage if
// there is one already.
std::string write_first_settings(Context& context);

}  // namespace stage
