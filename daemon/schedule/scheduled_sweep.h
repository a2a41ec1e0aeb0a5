#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/output.h"

namespace stage {

// Does the work of the schedule's entry at `place` when that fires. Runs the sweep `stage WORDS` as
// a child, and again in a fresh process each time that it stops at the limit on CPU time. Records
// the result of the last process, passes on its output, and returns its exit code. If the schedule
// is retired, removes the entry instead.
int run_scheduled_sweep(Context& context, const std::string& place, std::vector<std::string> words,
                        Output& out, Output& err);

}  // namespace stage
