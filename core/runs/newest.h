#pragma once

#include "core/runs/located_run.h"
#include "policies/resuming.h"

namespace stage {

// Returns the first of the run's `candidates` that meets `need`, or null, and warns of those that
// it passes over. Throws Failure::kUsage if only the user can say which is newest.
Checkpoint* choose_newest(Context& context, LocatedRun& run, const Checkpoints& candidates,
                          Need need);

// Requires: `checkpoint` has been inspected.
ResumeFacts resume_facts_of(const Checkpoint& checkpoint);

}  // namespace stage
