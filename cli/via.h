#pragma once

#include <vector>

#include "cli/command.h"
#include "core/transfer/transfer.h"

namespace stage {

// --via, --after and --wait, as far as `command` takes them.
std::vector<Option> via_options(const Command& command);

// For a transfer: what does the copying, if --via names a host with no shell.
Carrier carrier_for(const Invocation& invocation);

// Runs the command where --via says, or else here.
void run_where_asked(const Command& command, const Invocation& invocation);

}  // namespace stage
