#pragma once

#include <vector>

#include "cli/command.h"
#include "core/transfer/transfer.h"

// The flags that say where a command's work is done: --via, --after, --wait and --nodes.
namespace stage {

// Those of --via, --after and --wait that `command` takes.
std::vector<Option> via_options(const Command& command);

// Runs the command where --via says. Returns false if it must run in this process instead.
bool run_elsewhere(const Command& command, const Invocation& invocation);

// The options of `pull`, `promote` and `copy`, including who does the copying.
TransferOptions transfer_options(const Invocation& invocation);

}  // namespace stage
