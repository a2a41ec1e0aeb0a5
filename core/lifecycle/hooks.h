#pragma once

#include <chrono>
#include <string>

#include "core/tiers/context.h"

// Runs the commands that the user has given for certain events. The facts reach a command only as
// variables, so no name or message is ever parsed by its shell.
namespace stage {

// Runs `command` with /bin/sh, and waits for it. What it prints is reported. A failure, or passing
// the time limit, is a warning that calls it `name`. A request to stop ends it.
void run_hook(Context& context, const std::string& name, const std::string& command,
              const Environment& variables, std::chrono::seconds time_limit);

// Tells the user's `notify` command, if there is one, of `failure`. `event` is "sweep-failed",
// "watch-failed" or "at-risk". Does nothing in a dry run.
void notify(Context& context, const std::string& command, const std::string& event,
            const Error& failure, const std::string& path);

}  // namespace stage
