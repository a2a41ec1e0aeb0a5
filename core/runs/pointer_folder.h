#pragma once

#include <string>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

// For a trainer that loads through a pointer file: returns a folder whose pointer names `save`. If
// the run's own pointer does not, this makes a folder in the user's state with a pointer and links
// to the save's members, since nothing may be written into a run.
std::string folder_pointing_at(Context& context, const FoundCheckpoint& save,
                               const Inspection& inspection);

}  // namespace stage
