// The hidden commands that stage starts with srun on the nodes of a job.

#include "cli/command.h"
#include "core/commands/pull_nodes.h"
#include "core/commands/warm.h"
#include "core/nodes/copy_task.h"
#include "core/nodes/task_reports.h"
#include "core/slurm/launch.h"

namespace stage {
namespace {

void run_copy_task_command(const Invocation& invocation) {
  const std::optional<std::size_t> task = SlurmJob::of(invocation.context.caller).task;
  if (!task) throw Error(Failure::kUsage, "this command is for srun to start", "see: --nodes");
  run_with_progress_lines(invocation.context.scheduler, invocation.out, [&](std::uint64_t& bytes) {
    run_copy_task(invocation.context, invocation.arguments.required("DRAFT"), *task, bytes);
  });
}

void run_warm_task_command(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  run_with_progress_lines(invocation.context.scheduler, invocation.out, [&](std::uint64_t& bytes) {
    warm(invocation.context, arguments.required("PATH"), arguments.filter(), bytes);
  });
}

}  // namespace

std::vector<Command> task_commands() {
  return {{.name = kCopyTaskCommand,
           .options = with_reading_options({{"DRAFT", Option::kRequired}}),
           .run = run_copy_task_command,
           .via = Command::Via::kNone},
          {.name = kWarmTaskCommand,
           .options = with_reading_options(with_filter_options({{"PATH", Option::kRequired}})),
           .run = run_warm_task_command,
           .via = Command::Via::kNone}};
}

}  // namespace stage
