#pragma once

#include <string>
#include <vector>

#include "core/settings/assignment.h"

namespace stage {

// The built-in settings of one cluster. Each file in profiles/ is a settings file with one more
// section, `profile:`, which holds all the fields but the last.
struct Profile {
  // The cluster is detected by a folder that only it has, or else by variables that are all set.
  std::string folder;
  std::vector<std::string> variables;

  bool variables_win = false;       // Whether $WORK and the like override the profile's paths.
  std::string work_variable;        // A variable that does so for `work` in place of $WORK.
  bool project_is_account = false;  // Whether Slurm takes the project's name as an account.
  Layer layer;                      // It has not been through interpret().
};

std::vector<std::string> profile_names();

// Requires: `name` is one of profile_names().
const Profile& built_in_profile(const std::string& name);

}  // namespace stage
