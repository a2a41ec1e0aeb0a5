#pragma once

#include <vector>

#include "cli/command.h"
#include "core/transfer/transfer.h"

namespace stage {

// --via, --after and --wait, as far as `command` takes them.
std::vector<Option> via_options(const Command& command);

// By the flags of a transfer, including who does the copying: other nodes, or a host with no shell.
TransferOptions transfer_options(const Invocation& invocation);

// Runs the command where --via says, or else here.
void run_where_asked(const Command& command, const Invocation& invocation);

}  // namespace stage
