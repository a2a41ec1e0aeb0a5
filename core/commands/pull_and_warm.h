#pragma once

#include <span>
#include <string>

#include "core/commands/pull.h"

namespace stage {

// The whole of `stage pull`: pulls, and with `warms` reads the item into the page cache.
//
// In a Slurm job's script, every node of the job does the warming, and also a pull to the tier
// `local`. Each node then runs `words`, which is the whole command line.
Outcome pull_and_warm(Context& context, const PullRequest& request, bool warms,
                      std::span<const std::string> words);

}  // namespace stage
