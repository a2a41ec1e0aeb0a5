#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings/document.h"
#include "core/settings/keys.h"

namespace stage {

// What a settings file assigns, in its own order. Keys are checked; values are left to interpret().
// Throws Failure::kUsage, naming `path` and the line.
std::vector<Assignment> parse_settings_file(std::string_view bytes, const std::string& path);
std::vector<Assignment> assignments_in(const YamlNode& root, const std::string& path);

}  // namespace stage
