#pragma once

#include <string>

#include "core/runs/run_folder.h"
#include "core/tiers/context.h"

namespace stage {

// Gives the packed `folder` of `run` a plain copy, unless it has one there, and returns that item's
// path. It lies where nothing takes it for a copy of the run, and where it may go again: on scratch
// if there is one with room, else where pulls go.
std::string unpack_for_resuming(Context& context, const std::string& folder, const RunId& run);

}  // namespace stage
