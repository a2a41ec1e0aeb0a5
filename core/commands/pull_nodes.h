#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/commands/pull.h"

// Pulling and warming on every node of the caller's Slurm job, with one task on each node.
namespace stage {

// Either of these hidden flags tells `stage pull` that it is such a task.
inline constexpr const char* kOnNodeFlag = "--on-node";
inline constexpr const char* kOnNodeAsFlag = "--on-node-as";  // Its value overrides --as.
// The hidden command `stage warm-task PATH`.
inline constexpr const char* kWarmTaskCommand = "warm-task";

// Returns the number of nodes that need a task, or zero if this process should do the work itself.
// Warns if the job has nodes that will be left out.
std::size_t nodes_to_reach(Context& context);

// Runs the pull in `words`, a whole command line, on each node. The path in the result holds the
// same content on all of them.
Outcome pull_on_every_node(Context& context, std::size_t nodes, std::span<const std::string> words);

// One task of pull_on_every_node(). Returns the line that the task must print.
std::string pull_as_task(Context& context, const PullRequest& request);

// Returns the fewest bytes that any node has read. A failure is only a warning.
std::uint64_t warm_every_node(Context& context, std::size_t nodes, const std::string& path,
                              const Filter& filter);

}  // namespace stage
