#pragma once

#include <functional>
#include <string>

#include "core/holds/holds.h"
#include "core/space/spaces.h"

namespace stage {

// Plans to delete the entries of the user's trash in `tier` whose keep_trash has passed; with
// `only`, just those that it accepts. What a rule dropped stays while it is pinned or leased, or
// while `is_missed`, given its original path, says that its run may have no whole checkpoint left.
Steps plan_to_empty_trash(Context& context, HoldIndex& holds, SpacePlanners& spaces,
                          const Tier& tier,
                          const std::function<bool(const std::string& origin)>& is_missed,
                          const std::function<bool(const Trashed&)>& only = {});

// Plans to delete the user's drafts in `tier` that nobody has written to for days.
Steps plan_to_clear_drafts(Context& context, CopyIndex& copies, SpacePlanners& spaces,
                           const Tier& tier);

}  // namespace stage
