#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// Deletes one of the user's drafts, at the resolved `path`. Its writer, if it lives, can no longer
// publish it.
void clear_draft(Context& context, const std::string& path);

}  // namespace stage
