#pragma once

#include "cli/command.h"

namespace stage {

// Checks and rewrites each location in `arguments` with normalize_location().
void settle_locations(Context& context, const Command& command, Arguments& arguments);

// If `error` says that the command's location was not found, returns it with the locations that the
// user may have meant in its remedy. Returns any other error as it is.
Error with_nearest_locations(const Error& error, const Command& command,
                             const Invocation& invocation);

}  // namespace stage
