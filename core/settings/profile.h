#pragma once

#include <string>
#include <vector>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// What is known of a cluster: a settings file in profiles/, with one more section, `profile:`.
struct Profile {
  std::string folder;          // Found only on that cluster.
  bool variables_win = false;  // Whether the site's $WORK and the like come before its paths here.
  Layer layer;                 // Not yet interpreted.
};

std::vector<std::string> profile_names();

// Requires: `name` is one of profile_names().
Profile built_in_profile(const std::string& name);

}  // namespace stage
