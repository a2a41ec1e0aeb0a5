#pragma once

#include <vector>

#include "cli/command.h"

namespace stage {

// --via, --after and --wait, as far as `command` takes them.
std::vector<Option> via_options(const Command& command);

// Runs the command where --via says, or else here.
void run_where_asked(const Command& command, const Invocation& invocation);

}  // namespace stage
