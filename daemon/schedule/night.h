#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/output.h"

namespace stage {

// What the entry at `place` does when it fires: runs `stage WORDS`, which sweep, and again in a
// fresh process for as long as that stops at the limit on CPU time. Records the last round, passes
// on its output, and returns its exit code. A retired entry removes itself instead.
int run_night(Context& context, const std::string& place, std::vector<std::string> words,
              Output& out, Output& err);

}  // namespace stage
