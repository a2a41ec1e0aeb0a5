#pragma once

#include "core/commands/promote.h"
#include "core/runs/located_run.h"

namespace stage {

struct PromoteChoice {
  Checkpoints printed;  // The oldest first.
  // Saved as well: the final model beside the best checkpoint, or the newest beside the final
  // model.
  Checkpoints companions;
};

// Those of a run's `candidates` that `request` asks for. Requires: there are some, and the newest
// comes first.
PromoteChoice choose_to_promote(Context& context, const PromoteRequest& request, LocatedRun& index,
                                const Checkpoints& candidates);

}  // namespace stage
