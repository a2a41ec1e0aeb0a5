#pragma once

#include <cstddef>

#include "core/transfer/transfer.h"

namespace stage {

// For TransferOptions: shares the large files out among tasks on `nodes` nodes of the caller's
// Slurm job. Throws Failure::kUsage if there is no job with that many.
NodeTasks node_tasks_on_nodes(Context& context, std::size_t nodes);

}  // namespace stage
