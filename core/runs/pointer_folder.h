#pragma once

#include <string>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

// For a trainer that loads through a pointer file: a folder whose pointer names `save`. That is the
// save's own folder if it can be. Otherwise it is one among the user's state, with the pointer and
// links to the save's members, since nothing may be written into a run.
std::string folder_pointing_at(Context& context, const Save& save, const Inspection& inspection);

}  // namespace stage
