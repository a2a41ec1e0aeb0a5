#include "policies/training_job.h"

#include <algorithm>

namespace stage {

std::optional<std::string> job_at(std::span<const TrainingJob> jobs, Time saved,
                                  const std::string& asking) {
  const TrainingJob* last = nullptr;
  for (const TrainingJob& job : jobs) {
    // Clocks may differ a little, but the save that a job resumes from may be that close too.
    if (job.resumes ? job.since > saved : is_later(job.since, saved)) continue;
    if (job.id == asking) return asking;
    if (last == nullptr || job.since > last->since) last = &job;
  }
  return last != nullptr && !is_clearly_later(saved, last->until) ? std::optional(last->id)
                                                                  : std::nullopt;
}

std::vector<std::string> jobs_leading_to(std::vector<TrainingJob> jobs, const std::string& job) {
  std::ranges::sort(jobs, std::greater(), &TrainingJob::since);
  std::vector<std::string> chain;
  for (auto at = std::ranges::find(jobs, job, &TrainingJob::id); at != jobs.end(); ++at) {
    chain.insert(chain.begin(), at->id);
    if (!at->resumes) break;
  }
  return chain;
}

}  // namespace stage
