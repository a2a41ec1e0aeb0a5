#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>

#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/base/output.h"
#include "io/process/child_process.h"

namespace stage {

// Returns the remote that has `text` as its name or its host, or else a new remote for the
// "[user@]host" in `text`. Throws Failure::kUsage for anything that ssh cannot reach.
Remote find_host(const Settings& settings, const std::string& text);

// Runs `stage WORDS` on `host`, and passes on its output and our signals. Returns its exit code.
int run_on_host(Context& context, const Remote& host, std::span<const std::string> words,
                Output& out, Output& err);

// Starts ssh with pipes, to run the line of sh `command` on `host`. If the user is at a terminal,
// ssh may ask for a password there.
ChildProcess start_ssh(Context& context, const Remote& host, const std::string& command,
                       std::uint32_t umask);

// How long a login may take. The limit is longer if the user may have to answer questions.
std::chrono::seconds login_time_limit(const Caller& caller);

// The error for an ssh that ended before its command answered. `output` is all that it printed.
Error login_error(Context& context, const Remote& host, const ChildProcess& ssh,
                  const std::string& output);

// A line of sh that sets $program to the `stage` on `host`. That is the program that the settings
// name, or else this program if its path exists there, or else the `stage` on the host's PATH.
std::string program_finder(const Caller& caller, const Remote& host);
Error no_program_on(const Remote& host);

}  // namespace stage
