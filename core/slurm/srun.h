#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// One task on each of some nodes of the caller's job, beside whatever else runs there.
struct JobStep {
  using TakeLine = std::function<void(std::size_t task, std::string_view line)>;

  std::size_t nodes = 0;
  std::vector<std::string> arguments;  // For `stage`.
  Duration silence{};                  // It is ended once no task has said anything for so long.
  TakeLine take_out;
  TakeLine take_err;
};

struct StepEnd {
  std::string trouble;  // What went wrong, in srun's words. Empty if every task exited with 0.
  // False if Slurm lost touch with a node, or srun was cut short: a task may still be running.
  bool all_have_ended = false;
  int exit_code = 0;  // The highest among the tasks.
};

// A task that fails leaves the others running. A request to stop is passed on, and then thrown.
StepEnd run_step(Context& context, const JobStep& step);

}  // namespace stage
