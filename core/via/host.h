#pragma once

#include <span>
#include <string>

#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/base/output.h"

namespace stage {

// The remote that `text` names, by its name or its host; or else one for "[user@]host".
// Throws Failure::kUsage for anything that ssh cannot reach.
Remote find_host(const Settings& settings, const std::string& text);

// A line for sh that sets $program to `stage` on `host`: to the one that the settings name, or this
// very one if it is there, or the one on its PATH.
std::string program_finder(const Caller& caller, const Remote& host);
Error no_program_on(const Remote& host);

// The error for ssh's end before any command had started.
Error login_error(Context& context, const Remote& host, int exit_code, const std::string& output);

// Runs `stage WORDS` on `host`, passing on its output and our signals. Returns its exit code.
int run_on_host(Context& context, const Remote& host, std::span<const std::string> words,
                Output& out, Output& err);

}  // namespace stage
