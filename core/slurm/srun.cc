#include "core/slurm/srun.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/slurm/job_output.h"
#include "core/slurm/slurm.h"

namespace stage {
namespace {

constexpr std::size_t kErrorsKept = 4;

// Passes the line to `take` if a task printed it, and returns whether one did.
bool pass_task_line(std::string_view line, const JobStep& step, const JobStep::TakeLine& take) {
  const std::optional<TaskLine> labelled = task_line_in(line, step.nodes);
  if (labelled) take(labelled->task, labelled->text);
  return labelled.has_value();
}

}  // namespace

StepResult run_step(Context& context, const JobStep& step) {
  std::vector<std::string> words{
      "srun",
      fmt::format("--nodes={}", step.nodes),
      fmt::format("--ntasks={}", step.nodes),
      "--ntasks-per-node=1",
      "--overlap",
      "--mem=0",  // The step may use all the job's memory, and takes none from other steps.
      "--gres=none",
      "--propagate=NONE",
      "--immediate=60",
      "--kill-on-bad-exit=0",
      "--wait=0",
      "--no-kill",
      "--mpi=none",
      "--cpu-bind=none",
      "--chdir=/",
      "--export=ALL",
      "--label",
      "--job-name=stage",
      context.caller.program};
  words.insert(words.end(), step.arguments.begin(), step.arguments.end());

  std::vector<std::string> errors;
  bool has_only_lost_tasks = true;
  const auto take_err = [&](std::string_view line) {
    if (pass_task_line(line, step, step.take_err)) return;
    context.reporter.detail(std::string(line));
    if (!line.starts_with("srun: error:") && !line.starts_with("srun: fatal:")) return;
    // A line like "srun: error: node2: task 1: Killed" means that Slurm has seen the task end.
    if (line.find(": task") == std::string_view::npos) has_only_lost_tasks = false;
    if (errors.size() < kErrorsKept) errors.emplace_back(line);
  };
  const SlurmClient slurm(
      context, std::chrono::ceil<std::chrono::milliseconds>(step.silence),
      {.take_out = [&](std::string_view line) { pass_task_line(line, step, step.take_out); },
       .take_err = take_err,
       .winds_down = true});
  const ChildResult result = slurm.run(words);
  if (result.succeeded()) return {.all_have_ended = has_only_lost_tasks};
  const bool has_srun_errors = result.failure.empty() && !errors.empty();
  return {
      .failure = has_srun_errors ? join_list(errors, "; ") : "srun " + result.describe_failure(),
      .all_have_ended = has_srun_errors && has_only_lost_tasks,
      .exit_code = result.exit_code};
}

}  // namespace stage
