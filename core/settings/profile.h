#pragma once

#include <string>
#include <vector>

#include "core/settings/assignment.h"

namespace stage {

// The built-in settings of one cluster. Each file in profiles/ is a settings file with one more
// section, `profile:`, which holds the first two fields.
struct Profile {
  std::string folder;          // This folder exists only on that cluster, and so detects it.
  bool variables_win = false;  // Whether $WORK and the like override the profile's paths.
  Layer layer;                 // It has not been through interpret().
};

std::vector<std::string> profile_names();

// Requires: `name` is one of profile_names().
Profile built_in_profile(const std::string& name);

}  // namespace stage
