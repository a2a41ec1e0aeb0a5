#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// The resolved path of $XDG_STATE_HOME, or of its default.
std::string state_home(Context& context);

// Returns the line of sh that runs the scheduled sweep. The line needs nothing from its
// environment. Throws Failure::kUsage if a path in it has a newline or another control character.
std::string sweep_line(Context& context, const std::string& program, const std::string& place);

// The texts by which the sweep's line for this state folder is recognized in a table. Only that
// line contains all of them.
std::vector<std::string> marks_of_sweep_line(Context& context);

}  // namespace stage
