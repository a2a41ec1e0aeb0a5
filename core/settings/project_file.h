#pragma once

#include <string>
#include <vector>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// What is taken from the project's stage.yaml, which any teammate can write.
struct ProjectLayer {
  std::vector<Assignment> assignments;  // Interpreted.
  std::vector<std::string> warnings;
};

// Keeps the budgets of tiers that the `trusted` settings know, and the names that point at what the
// project can read already. All else becomes a warning, as does a broken or unreadable file.
ProjectLayer read_project_file(const std::string& path, const ReadSettingsFile& read_file,
                               const Settings& trusted);

}  // namespace stage
