#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

// The values under `layouts:`, as docs/reference/checkpoints.md describes them. All throw
// Failure::kUsage.

namespace stage {

// These are types of value for keys.cc, like the read_ functions there.
std::vector<std::string> read_layout_patterns(std::string& text);
std::vector<std::string> read_layout_signs(std::string& text);
std::vector<std::string> read_layout_files(std::string& text);
// Like files, but with no wildcards.
std::vector<std::string> read_layout_markers(std::string& text);
// "FILE" or "FILE:KEY". resolve_layout() splits the two.
std::string read_layout_step(std::string& text);
std::string read_layout_check(std::string& text);
std::string read_layout_name(std::string& text);

// Makes a description from the winning assignments of one layout, and checks that its keys agree.
// Requires: `fields` is not empty.
LayoutDescription resolve_layout(const FieldMap& fields);

}  // namespace stage
