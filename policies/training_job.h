#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/checkpoints.h"

namespace stage {

// A batch job that has resumed or watched a run.
struct TrainingJob {
  std::string id;
  Time since;            // When it first did so.
  Time until;            // By when it must have ended.
  bool resumes = false;  // The run had a checkpoint by then.
};

// Returns the job that made a save at the time `saved`: the last one to begin before it, unless
// that job was over by then. The `asking` job comes before all others that had begun.
std::optional<std::string> job_at(std::span<const TrainingJob> jobs, Time saved,
                                  const std::string& asking);

// Returns `job` and the jobs whose training it went on with, the earliest first.
std::vector<std::string> jobs_leading_to(std::vector<TrainingJob> jobs, const std::string& job);

}  // namespace stage
