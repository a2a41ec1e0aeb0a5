#pragma once

#include <cstdint>

namespace stage {

// What is known when a job pulls a source.
struct JobPull {
  bool step_has_version = false;  // Another task of this job step has been given a version already.
  bool job_has_version = false;   // The job has pulled this source before.
  // How often the job had been requeued at its last pull of this source, and by now.
  std::uint64_t restarts_then = 0;
  std::uint64_t restarts_now = 0;
  // Whether the caller, or another user, has changed files in the source since that version.
  bool has_own_changes = false;
  bool has_others_changes = false;

  bool is_saved_anew() const { return has_own_changes && !has_others_changes; }
};

enum class JobVersion : std::uint8_t { kOfStep, kOfJob, kOfSource };

// A job keeps its version unless the caller has saved the source anew. The tasks of one step always
// agree, and the first pull after a requeue gets what the job had.
inline JobVersion choose_job_version(const JobPull& pull) {
  if (pull.step_has_version) return JobVersion::kOfStep;
  if (!pull.job_has_version) return JobVersion::kOfSource;
  if (pull.restarts_now != pull.restarts_then) return JobVersion::kOfJob;
  return pull.is_saved_anew() ? JobVersion::kOfSource : JobVersion::kOfJob;
}

}  // namespace stage
