// The commands that stage has srun start on a job's nodes. They are not for people.

#include "cli/command.h"
#include "core/base/whole_number.h"
#include "core/commands/pull_nodes.h"
#include "core/commands/warm.h"
#include "core/nodes/copy_task.h"
#include "core/nodes/task_reports.h"

namespace stage {
namespace {

void run_share_of_copy(const Invocation& invocation) {
  const std::optional<std::uint64_t> task =
      whole_number(invocation.context.caller.variable("SLURM_PROCID"));
  if (!task) throw Error(Failure::kUsage, "this command is for srun to start", "see: --nodes");
  work_and_report(invocation.context.scheduler, invocation.out, [&](std::uint64_t& bytes) {
    run_copy_task(invocation.context, invocation.arguments.required("DRAFT"), *task, bytes);
  });
}

void run_warming(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  work_and_report(invocation.context.scheduler, invocation.out, [&](std::uint64_t& bytes) {
    warm(invocation.context, arguments.required("PATH"), arguments.filter(), bytes);
  });
}

}  // namespace

std::vector<Command> task_commands() {
  return {{.name = kCopyTaskCommand,
           .options = with_reading_options({{"DRAFT", Option::kRequired}}),
           .run = run_share_of_copy,
           .via = Command::Via::kNone},
          {.name = kWarmTaskCommand,
           .options = with_reading_options(with_filter_options({{"PATH", Option::kRequired}})),
           .run = run_warming,
           .via = Command::Via::kNone}};
}

}  // namespace stage
