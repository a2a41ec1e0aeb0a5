#pragma once

#include "core/tiers/context.h"

namespace stage {

// Those of the caller's variables that say where the tiers and the names are: $WORK and its like,
// and whichever the settings files use for that. What belongs to one node is left out.
Environment variables_of_tiers(Context& context);

}  // namespace stage
