#pragma once

#include <optional>
#include <string>

#include "core/runs/located_run.h"

namespace stage {

// For a run in which no resumable checkpoint was found: describes any sign that it has had one. A
// sign is a file of training state, a dangling link that is named like a save, or a `--move` of a
// folder above the run. With `takes_weights`, weights that are named like a save count too. Other
// files that look like weights get a warning. Only a bounded number of entries is looked at.
std::optional<std::string> trace_of_a_save(Context& context, const LocatedRun& index,
                                           bool takes_weights);

}  // namespace stage
