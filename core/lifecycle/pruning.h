#pragma once

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"
#include "core/space/spaces.h"

namespace stage {

// Plans to remove the checkpoints that a judged series does not keep. They go to the trash, from
// which a later sweep deletes them; see plan_to_empty_trash(). `series` and `holds` must outlive
// the steps.
Steps plan_drops(Context& context, HoldIndex& holds, CopyIndex& copies, SpacePlanners& spaces,
                 const Series& series);

}  // namespace stage
