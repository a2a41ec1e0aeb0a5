#pragma once

#include "core/layouts/inspector.h"

// What the other saves of a run show about this one. policies/neighbors.h makes the decisions.
namespace stage {

// Gives the save the training state that its run saves over, if that was written with it.
void take_shared_state(Inspector& inspector);

// Doubts the save if it lacks an expected file that its neighbors were saved with. Forgives the
// faults of files that were only added to it.
void compare_with_neighbors(const Entries& own, Inspector& inspector);

// Doubts an otherwise complete save whose weights may have been saved over.
void check_weights_are_not_late(Inspector& inspector);

}  // namespace stage
