#pragma once

#include <span>

#include "policies/checkpoints.h"

// Signs that a run has gone back to a lower step, so that its highest step is not its newest save.
namespace stage {

// Whether `other`, if it is complete, raises a doubt that only the user can settle about taking
// `newest` for the run's newest checkpoint.
bool disputes_newest(const Candidate& other, bool other_is_save, const Position& newest);

// Whether the trainer has saved a lower step since `since`, behind a higher step from an earlier
// attempt. `by_step` has the highest step first.
bool is_rewound(std::span<const Position> by_step, Time since);

// Whether a lower step was saved clearly later than a higher step of which there is a copy. That
// copy may be from an earlier run at the same path, whose steps and metrics do not compare.
bool has_saved_below_a_copy(std::span<const Candidate> oldest_first);

}  // namespace stage
