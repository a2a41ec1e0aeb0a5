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

// What `request` may take from `place`: that place itself, or the promoted checkpoints in it that
// will do. The newest comes first, or with --all last.
std::vector<RemotePlace> choose_on_remote(Context& context, const PromoteRequest& request,
                                          const RemotePlace& place);

}  // namespace stage
