#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings/assignment.h"
#include "core/settings/document.h"

namespace stage {

// Returns what a settings file assigns, in the file's order. The keys are checked, and the values
// are left to interpret(). Throws Failure::kUsage, naming `path` and the line.
Layer parse_settings_file(std::string_view bytes, const std::string& path);
Layer assignments_in(const YamlNode& root, const std::string& path);

// Returns the layouts of a settings file that has nothing else, in the file's order.
std::vector<LayoutDescription> read_layout_descriptions(std::string_view yaml,
                                                        const std::string& origin);

}  // namespace stage
