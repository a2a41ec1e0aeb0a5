#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "core/context.h"

namespace stage {

// The hidden command that srun starts, as `stage copy-task DRAFT`. Each line of its output is the
// number of bytes that it has written since the last.
inline constexpr const char* kCopyTaskCommand = "copy-task";

// Carries out the work order of `task` in the draft's folder at `draft_path`.
void run_copy_task(Context& context, const std::string& draft_path, std::size_t task,
                   const std::function<void(std::uint64_t more_bytes)>& report);

}  // namespace stage
