#pragma once

#include "core/holds/holds.h"
#include "core/items/item_records.h"
#include "core/records/plan.h"

// The tier `ram`, which holds copies in the memory of one node for as long as their jobs run.
namespace stage {

// Returns the step that deletes a pulled copy in this tier. It needs no other copy of the data.
// Requires: the copy is the caller's, and is neither held nor edited.
Step plan_to_end_ram_copy(Context& context, HoldIndex& holds, const ItemRecord& record);

// Deletes the caller's pulled copies in this node's memory that nothing holds any more, and the
// drafts that nobody writes. A copy that has been edited or added to stays. Problems are warnings.
void clear_ended_ram_copies(Context& context);

}  // namespace stage
