#pragma once

#include <optional>
#include <string>

#include "core/runs/located_run.h"

namespace stage {

// For a run in which no resumable checkpoint was found: what shows that it had one all the same.
// That is a file of training state, a dangling link that is named like a save, or a move of a
// folder above the run; and if it `takes_weights`, also weights that are named like a save. Warns
// of other files that look like weights. It looks at a bounded number of entries.
std::optional<std::string> trace_of_a_save(Context& context, const LocatedRun& index,
                                           bool takes_weights);

}  // namespace stage
