#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "io/base/output.h"
#include "io/engine/scheduler.h"

namespace stage {

// Runs a task's `work`, which adds to its argument the bytes that it has dealt with. Prints a line
// of those twice a second, for as long as it makes any progress: silence means a stall.
void work_and_report(Scheduler& scheduler, Output& out,
                     const std::function<void(std::uint64_t& bytes)>& work);

// The further bytes that a line of a task's output tells of. A site's prolog may print others.
std::uint64_t reported_bytes(std::string_view line);

}  // namespace stage
