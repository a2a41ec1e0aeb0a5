#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/tiers/context.h"
#include "io/base/output.h"
#include "io/engine/engine.h"

namespace stage {

// Everything that a command takes from outside the program. Tests supply their own, and so can run
// whole commands in their own process.
struct ProgramInputs {
  Caller caller;
  Output& out;
  Output& err;
  std::function<std::unique_ptr<Engine>(std::string_view name)> open_engine;
  StopReason stop_reason;
  bool is_remote_command = false;  // Another `stage` sent the command, so --via is already done.
};

// Runs the command in the `typed` words, without the program's name. Returns the exit code.
int run(std::span<const std::string> typed, ProgramInputs& inputs);

// Like run(), with the environment, streams and signals of this process.
int run_in_this_process(std::span<const std::string> arguments);

}  // namespace stage
