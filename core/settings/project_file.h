#pragma once

#include <string>
#include <vector>

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

namespace stage {

// The part of the project's stage.yaml that is accepted. Any teammate can write that file.
struct ProjectLayer {
  Layer assignments;  // These have been through interpret().
  std::vector<std::string> warnings;
};

// Accepts the budgets of tiers that the `trusted` settings know, and names that point at what the
// project can read already. Any other key becomes a warning, as does a broken or unreadable file.
ProjectLayer read_project_file(const std::string& path, const ReadSettingsFile& read_file,
                               const Settings& trusted);

}  // namespace stage
