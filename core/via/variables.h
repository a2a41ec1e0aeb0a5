#pragma once

#include <span>

#include "core/tiers/context.h"

namespace stage {

// The caller's variables that say where the tiers and the project's names are. These are $WORK and
// its like, and the variables that the settings files use in such paths. The path of the tier
// `local` differs between nodes, so its variables are left out.
Environment variables_of_tiers(Context& context);

// Copies each of the variables `names` that is set and not empty.
void copy_variables(const Environment& from, std::span<const char* const> names, Environment& to);

}  // namespace stage
