#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/remotes/transport.h"
#include "io/base/error.h"
#include "io/process/child.h"

// What the transports have in common in running ssh, rsync, sftp and rclone.
namespace stage {

// Runs a program to its end, whatever its exit code. Throws if the program cannot be started, is
// killed, or stays silent for `timeout`.
ChildResult run_remote_tool(Context& context, const std::vector<std::string>& words,
                            const Environment& environment, std::chrono::seconds timeout,
                            const ChildOptions& options);

// Whether `text` contains any of `phrases`.
bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

// Returns a function that takes the running totals which a program prints, and tells `meter` of
// each increase. A program that is started again is not counted twice. `meter` may be empty.
std::function<void(std::uint64_t total)> meter_of_totals(const Meter& meter);

// Returns `error` with the remote `location` in place of the local `path` that stood in for it.
Error reworded(const Error& error, const std::string& path, const std::string& location);

}  // namespace stage
