#pragma once

#include <vector>

#include "core/commands/promote.h"
#include "core/remotes/place.h"
#include "core/runs/located_run.h"

namespace stage {

struct PromoteChoice {
  Checkpoints printed;  // The oldest first.
  // These are saved too, but not printed: the final model beside the best checkpoint, or the newest
  // checkpoint beside the final model.
  Checkpoints companions;
};

// Chooses among a run's `candidates` as `request` asks. Requires: there is at least one candidate,
// and the newest comes first.
PromoteChoice choose_to_promote(Context& context, const PromoteRequest& request, LocatedRun& index,
                                const Checkpoints& candidates);

// What `request` takes from `place`: that place itself, or from a folder of promoted checkpoints
// the newest, the one of a step, or all.
std::vector<RemotePlace> choose_on_remote(Context& context, const PromoteRequest& request,
                                          const RemotePlace& place);

}  // namespace stage
