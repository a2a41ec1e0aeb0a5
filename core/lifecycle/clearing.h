#pragma once

#include <functional>
#include <string>

#include "core/holds/holds.h"
#include "core/space/spaces.h"

namespace stage {

// Empties what has had its term in the user's trash in a tier. What a rule dropped stays while it
// is held, or while `is_missed` says that its run has nothing whole left.
Steps plan_to_empty_trash(Context& context, Holds& holds, Spaces& spaces, const Tier& tier,
                          const std::function<bool(const std::string& origin)>& is_missed,
                          const std::function<bool(const Trashed&)>& only = {});

// Clears away the user's drafts in a tier that nobody has written to for days.
Steps plan_to_clear_drafts(Context& context, Copies& copies, Spaces& spaces, const Tier& tier);

}  // namespace stage
