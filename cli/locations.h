#pragma once

#include "cli/command.h"

namespace stage {

// Respells the locations in `arguments` as core takes them. Throws Failure::kUsage for one that an
// unset variable may have left, such as "work:" or "/", and for one with two readings.
void settle_locations(Context& context, const Command& command, Arguments& arguments);

}  // namespace stage
