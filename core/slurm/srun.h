#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// A step that runs one `stage` task on each of `nodes` nodes of the caller's job, beside whatever
// else runs there.
struct JobStep {
  using TakeLine = std::function<void(std::size_t task, std::string_view line)>;

  std::size_t nodes = 0;
  std::vector<std::string> arguments;  // The command line of each task, without the program.
  Duration silence{};  // The step is ended once no task has printed a line for this long.
  TakeLine take_out;
  TakeLine take_err;
};

// How a step ended.
struct StepResult {
  std::string failure;  // What went wrong, in srun's words. Empty if every task exited with 0.
  // False if Slurm lost touch with a node, or srun was cut short: a task may still be running.
  bool all_have_ended = false;
  int exit_code = 0;  // The highest exit code among the tasks.
};

// Runs the step with srun. A task that fails leaves the others running. A request to stop is passed
// on to the tasks, and then thrown.
StepResult run_step(Context& context, const JobStep& step);

}  // namespace stage
