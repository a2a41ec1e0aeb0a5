#pragma once

#include "core/remotes/place.h"
#include "core/runs/run_id.h"

namespace stage {

// The folder for a run's copies under a remote tier's `checkpoints`.
RemotePlace folder_for_run(Context& context, const RemotePlace& checkpoints, const RunId& run);

}  // namespace stage
