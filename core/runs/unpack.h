#pragma once

#include <string>

#include "core/runs/run_folder.h"
#include "core/tiers/context.h"

namespace stage {

// Makes or finds a plain copy of the packed `folder` of `run`, and returns the copy's path. The
// copy is a pulled item, so it may be evicted and does not count as a copy of the run. It lies on
// scratch if that tier has room, and otherwise where pulls go.
std::string unpack_for_resuming(Context& context, const std::string& folder, const RunId& run);

}  // namespace stage
