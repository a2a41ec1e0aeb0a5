#include "core/slurm/srun.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/slurm/job_output.h"
#include "io/process/child.h"

namespace stage {
namespace {

constexpr std::size_t kComplaintsKept = 4;

// Returns whether the line was a task's.
bool hand_on(std::string_view line, const JobStep& step, const JobStep::TakeLine& take) {
  const std::optional<TaskLine> labelled = task_line_in(line, step.nodes);
  if (labelled) take(labelled->task, labelled->text);
  return labelled.has_value();
}

// srun takes its defaults from the job's variables. These are meant for the trainer's steps.
Environment environment_for_srun(const Caller& caller) {
  Environment environment = caller.environment;
  for (const char* name : {"SLURM_STDINMODE",       "SLURM_STDOUTMODE",
                           "SLURM_STDERRMODE",      "SRUN_INPUT",
                           "SRUN_OUTPUT",           "SRUN_ERROR",
                           "SLURM_DISTRIBUTION",    "SLURM_HOSTFILE",
                           "SRUN_CPUS_PER_TASK",    "SLURM_CPUS_PER_TASK",
                           "SLURM_TRES_PER_TASK",   "SLURM_CPUS_PER_GPU",
                           "SLURM_MEM_PER_GPU",     "SLURM_NTASKS_PER_GPU",
                           "SLURM_NTASKS_PER_TRES", "SLURM_GPUS",
                           "SLURM_GPUS_PER_NODE",   "SLURM_GPUS_PER_TASK",
                           "SLURM_GPUS_PER_SOCKET", "SLURM_GPU_BIND",
                           "SLURM_TRES_BIND"})
    environment.erase(name);
  if (const std::string settings = caller.variable("STAGE_CONFIG"); !settings.empty())
    environment["STAGE_CONFIG"] = caller.absolute(settings);
  return environment;
}

}  // namespace

StepEnd run_step(Context& context, const JobStep& step) {
  std::vector<std::string> words{
      "srun",
      fmt::format("--nodes={}", step.nodes),
      fmt::format("--ntasks={}", step.nodes),
      "--ntasks-per-node=1",
      "--overlap",
      "--mem=0",  // All that the job has, without taking it from other steps.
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

  std::vector<std::string> complaints;
  bool has_only_lost_tasks = true;
  const auto take_err = [&](std::string_view line) {
    if (hand_on(line, step, step.take_err)) return;
    context.reporter.detail(std::string(line));
    if (!line.starts_with("srun: error:") && !line.starts_with("srun: fatal:")) return;
    // As in "srun: error: node2: task 1: Killed", which tells of an end that Slurm has seen.
    if (line.find(": task") == std::string_view::npos) has_only_lost_tasks = false;
    if (complaints.size() < kComplaintsKept) complaints.emplace_back(line);
  };
  const ChildResult result =
      run_child(context.scheduler, words, environment_for_srun(context.caller),
                std::chrono::ceil<std::chrono::milliseconds>(step.silence),
                {.take_out = [&](std::string_view line) { hand_on(line, step, step.take_out); },
                 .take_err = take_err,
                 .winds_down = true});
  if (result.succeeded()) return {.all_have_ended = has_only_lost_tasks};
  const bool has_told = result.failure.empty() && !complaints.empty();
  return {.trouble = has_told ? join_list(complaints, "; ") : "srun " + result.describe_failure(),
          .all_have_ended = has_told && has_only_lost_tasks,
          .exit_code = result.exit_code};
}

}  // namespace stage
