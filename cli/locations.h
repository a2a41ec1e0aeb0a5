#pragma once

#include "cli/command.h"

namespace stage {

// Checks and rewrites each location in `arguments` with normalize_location().
void settle_locations(Context& context, const Command& command, Arguments& arguments);

}  // namespace stage
