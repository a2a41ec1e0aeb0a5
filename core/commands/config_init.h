#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// Returns a settings file with the usual keys. They are all commented out, so that the file changes
// nothing until it is edited.
std::string settings_template();

// Writes the template as the user's own settings file, and returns its path. Throws Failure::kUsage
// if that file exists.
std::string write_settings_template(Context& context);

}  // namespace stage
