#pragma once

#include <chrono>
#include <cstdint>

#include "policies/purge.h"

namespace stage {

enum class JobState : std::uint8_t {
  kAlive,    // Queued, running, suspended or requeued.
  kOver,     // Ended, or no longer known to its scheduler.
  kUnknown,  // The scheduler could not be asked, or would not say.
};

// How long a lease outlasts its term if the scheduler cannot be asked about its job.
inline constexpr std::chrono::days kLeaseOfUnknownJob{14};

// A lease lasts until its term and its job are both known to be over. Outside a job, pass kOver.
inline bool lease_lasts(Time term_end, JobState job, Time now) {
  if (job == JobState::kAlive) return true;
  return now < (job == JobState::kUnknown ? term_end + kLeaseOfUnknownJob : term_end);
}

}  // namespace stage
