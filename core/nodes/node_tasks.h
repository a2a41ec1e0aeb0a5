#pragma once

#include <cstddef>

#include "core/transfer/transfer.h"

namespace stage {

// Returns a function for TransferOptions that divides the large files among tasks on `nodes` nodes
// of the caller's Slurm job. Throws Failure::kUsage unless the job has that many nodes.
NodeTasks copy_on_nodes(Context& context, std::size_t nodes);

}  // namespace stage
