#pragma once

#include <optional>

#include "core/lifecycle/scope.h"
#include "core/space/copies.h"

namespace stage {

// Reads the user's items in a tier from storage, the longest unread first, and repairs what has
// rotted or gone missing. Takes `share` (0 to 1) of their bytes; by default, once a night, a
// thirtieth from among those that have gone unread for a week.
Steps plan_scrub(Context& context, Copies& copies, const Tier& tier, std::optional<double> share);

}  // namespace stage
