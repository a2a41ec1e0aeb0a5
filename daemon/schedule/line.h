#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// `word` in a form that sh reads as that word: directly, and after cron or scrontab have had their
// turn with '%', '\' and '$'. Requires: it has no control character.
std::string table_quote(std::string_view word);

// The resolved $XDG_STATE_HOME, or what stands for it.
std::string state_home(Context& context);

// The line of sh that sweeps, needing nothing of its environment. Throws Failure::kUsage, naming
// the path, for a newline or another control character.
std::string sweep_line(Context& context, const std::string& program, const std::string& place);

// What all such lines for this state hold, and no other line does.
std::vector<std::string> marks_of_sweep_line(Context& context);

}  // namespace stage
