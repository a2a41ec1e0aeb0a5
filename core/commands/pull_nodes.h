#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/commands/pull.h"

namespace stage {

// What a task of `pull` is told with hidden flags. It prints encode_for_job() of its outcome.
inline constexpr const char* kOnNodeFlag = "--on-node";
inline constexpr const char* kOnNodeAsFlag = "--on-node-as";  // In place of --as.
// The hidden command `stage warm-task PATH`.
inline constexpr const char* kWarmTaskCommand = "warm-task";

// Pulls, and with `warms` reads the item into the page cache. In a Slurm job's script, a pull to
// the tier `local` and the warming are done on every node of the job: `words`, the whole command
// line, is then run there. The outcome's path holds the same content on all of them.
Outcome pull_for_job(Context& context, const PullRequest& request, bool warms,
                     std::span<const std::string> words);

std::string encode_for_job(Context& context, const Outcome& outcome);

}  // namespace stage
