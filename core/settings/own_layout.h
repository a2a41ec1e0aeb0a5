#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

// The keys under `layouts:`. Each function throws Failure::kUsage.
namespace stage {

// These check one value, and rewrite it in its usual spelling.
void read_layout_pattern(Assignment& value);
void read_layout_step(Assignment& value);
void read_layout_marker(Assignment& value);
void read_layout_files(Assignment& value);

// From the winning assignments of one layout, by field. Requires: there is one.
OwnLayout resolve_own_layout(const std::map<std::string, Assignment, std::less<>>& fields);

}  // namespace stage
