#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/process/child.h"

namespace stage {

// Whether the value of --via asks for a job, and not for a host.
bool is_via_slurm(const std::string& via);

// The settings under `slurm` as options of sbatch. None needs quotes. The account
// defaults to that of the calling job.
std::vector<std::string> job_options(const Context& context);

// The caller's environment, without what would give a new job the calling job's resources, or the
// GPUs that the user asks for by default.
Environment environment_for_slurm(const Context& context);

// The id in the output of `sbatch --parsable`. Throws if no job was submitted.
std::string submitted_id(const ChildResult& sbatch);

}  // namespace stage
