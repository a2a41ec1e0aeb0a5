#pragma once

#include "core/commands/promote.h"
#include "core/runs/catalog.h"

namespace stage {

// Those of a run's `candidates` that `request` asks for, the oldest first. Requires: there are
// some, and the newest comes first.
Checkpoints choose_to_promote(Context& context, const PromoteRequest& request, Catalog& catalog,
                              const Checkpoints& candidates);

}  // namespace stage
