#pragma once

#include <optional>

#include "core/lifecycle/scope.h"
#include "core/space/copies.h"

namespace stage {

// Plans to read the user's items in `tier` from storage, the longest unread first, and to repair
// files that have rotted or gone missing. It takes `share` (0 to 1) of their bytes. By default it
// takes a thirtieth once a night, from among the items that have gone unread for a week.
Steps plan_scrub(Context& context, CopyIndex& copies, const Tier& tier,
                 std::optional<double> share);

}  // namespace stage
