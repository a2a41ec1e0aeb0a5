#pragma once

#include "core/layouts/inspector.h"

// Compares a checkpoint with its neighbors in the run. policies/neighbors.h makes the decisions.
namespace stage {

// Adds the training state that the run saves over, if it was written with this checkpoint.
void take_shared_state(Inspector& inspector);

// Raises a doubt if the checkpoint lacks an expected file that its neighbors were saved with.
// Faults in files that were added to it later become warnings.
void compare_with_neighbors(const Entries& own, Inspector& inspector);

// Raises a doubt about an otherwise complete checkpoint whose weights may have been saved over.
void check_weights_are_not_late(Inspector& inspector);

}  // namespace stage
