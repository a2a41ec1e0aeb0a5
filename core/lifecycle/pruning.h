#pragma once

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"
#include "core/space/spaces.h"

namespace stage {

// Moves to the trash what a judged series does not keep. `series` and `holds` must outlive the
// steps.
Steps plan_drops(Context& context, Holds& holds, Copies& copies, Spaces& spaces,
                 const Series& series);

// Moves one of the user's rescued items to the trash, if `check` does not throw once it is there.
// Throws Doubt if it has been edited, promoted, pinned or leased.
void drop_rescue(Context& context, Holds& holds, const Item& item,
                 const std::function<void()>& check);

}  // namespace stage
