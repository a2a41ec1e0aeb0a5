#pragma once

#include <cstddef>
#include <optional>

#include "core/tiers/context.h"

namespace stage {

// How many nodes the caller's Slurm job has. Nothing outside one.
std::optional<std::size_t> nodes_of_job(const Caller& caller);

// Whether srun or mpirun started this process, and so maybe its like on the other nodes.
bool is_a_rank(const Caller& caller);

}  // namespace stage
