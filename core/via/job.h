#pragma once

#include "core/via/via.h"

namespace stage {

// Submits the request's command as a Slurm job, or in a dry run only says so. If the request waits,
// passes on the command's output and returns its exit code; a request to stop then cancels the job.
ViaResult run_as_job(Context& context, const ViaRequest& request, Output& out, Output& err);

}  // namespace stage
