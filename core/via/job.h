#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/output.h"

namespace stage {

struct JobRequest {
  std::string command;                 // Its name, for that of the job.
  std::span<const std::string> words;  // All of its command line.
  std::vector<std::string> after;      // Jobs that must have ended first, in whatever way.
  std::size_t nodes = 1;
};

struct SubmittedJob {
  std::string id;
  std::string log;  // The path of its output and messages.
};

// What sbatch is asked for. Throws Failure::kUsage for what is no job's id.
std::vector<std::string> sbatch_options(const Context& context, const JobRequest& request);

// Submits `stage WORDS` as a Slurm job.
SubmittedJob submit_job(Context& context, const JobRequest& request);

// The same, but passes on the command's output, and returns its exit code. A request to stop
// cancels the job.
int run_as_job(Context& context, const JobRequest& request, Output& out, Output& err);

}  // namespace stage
