#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/tiers/context.h"

namespace stage {

// The hidden command that srun starts, as `stage copy-task DRAFT`.
inline constexpr const char* kCopyTaskCommand = "copy-task";

// Copies the pieces that are assigned to task number `task` into the draft at `draft_path`.
void run_copy_task(Context& context, const std::string& draft_path, std::size_t task,
                   std::uint64_t& bytes_written);

}  // namespace stage
