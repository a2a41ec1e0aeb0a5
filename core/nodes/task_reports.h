#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "io/base/output.h"
#include "io/engine/scheduler.h"

namespace stage {

// Runs a task's `work`, which adds the bytes that it has processed to its argument. While the work
// makes any progress, prints a line with the new bytes twice a second. The process that started the
// task takes silence for a stall.
void run_with_progress_lines(Scheduler& scheduler, Output& out,
                             const std::function<void(std::uint64_t& bytes)>& work);

// Returns the new bytes that a progress line reports. Returns zero for any other line, such as one
// that a site's prolog prints.
std::uint64_t reported_bytes(std::string_view line);

}  // namespace stage
