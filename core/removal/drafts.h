#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// Deletes the user's draft at the resolved `path`. A writer that is still running can then no
// longer publish it.
void clear_draft(Context& context, const std::string& path);

}  // namespace stage
