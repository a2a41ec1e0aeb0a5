// The backend for sites with neither cron nor scrontab: a job that submits its own successor.

#include <fmt/core.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/records/record_file.h"
#include "core/remotes/ssh.h"
#include "daemon/schedule/backend.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kJobBackend = "job";
constexpr std::string_view kScriptPrefix = "job-";

// The shell submits the next night's job before it starts the sweep, so no failure of the sweep can
// end the chain of jobs. Removing the script ends it.
constexpr const char* kScript = R"(#!/bin/sh
# stage-job 1: the nightly sweep, which `stage schedule` looks after.
test -e {script} || exit 0
for pause in 0 10 60 300; do
  sleep $pause
  {submit} && is_submitted=yes && break
done
{sweep} && test "$is_submitted" = yes
)";

std::vector<QueuedJob> sweep_jobs(HostShell& shell) {
  return shell.slurm().jobs_named(sweep_job_name(shell.context, kJobBackend));
}

// Removes every script but `kept_script`, and cancels every pending job but `kept_job`. A sweep
// that is running may finish. Returns whether it removed a script.
bool remove_jobs(HostShell& shell, const std::string& kept_script, const std::string& kept_job) {
  const std::optional<Folder> folder = UserState(shell.context, kScheduleSection).find();
  bool has_removed = false;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(kScriptPrefix) || name == kept_script) continue;
    folder->remove_file(name);
    has_removed = true;
  }
  for (const QueuedJob& job : sweep_jobs(shell)) {
    if (job.is_pending && job.id != kept_job) shell.slurm().cancel(job.id);
  }
  return has_removed;
}

void install_as_job(HostShell& shell, const Schedule& schedule) {
  const UserState state(shell.context, kScheduleSection);
  const Folder folder = state.make();
  const std::string name = std::string(kScriptPrefix) + unique_suffix() + ".sh";
  const std::string script = join(folder.path(), name);
  // To --begin, a time that has passed today means tomorrow.
  std::vector<std::string> options{"--begin=" + schedule.at.text(), "--dependency=singleton",
                                   "--no-requeue", "--export=ALL", "--propagate=NONE"};
  std::ranges::move(sweep_job_options(shell.context, schedule), std::back_inserter(options));
  options.push_back(script);
  const std::vector<std::string> submit = shell.slurm().isolated_submit_command(options);
  const std::string text =
      fmt::format(kScript, fmt::arg("script", shell_quote(script)),
                  fmt::arg("submit", shell_line(submit)), fmt::arg("sweep", schedule.command));
  replace_file(folder, name, state.file_permissions(folder),
               [&](const File& file) { file.write(0, text); });
  std::string id;
  try {
    id = shell.slurm().submit(submit);
  } catch (const Error&) {
    folder.remove_file(name);
    throw;
  }
  remove_jobs(shell, name, id);
}

EntryState state_of_jobs(HostShell& shell) {
  const std::vector<QueuedJob> jobs = sweep_jobs(shell);
  if (jobs.empty()) return EntryState::kMissing;
  const bool is_held = std::ranges::all_of(jobs, &QueuedJob::is_held);
  return is_held ? EntryState::kDisabled : EntryState::kActive;
}

}  // namespace

ScheduleBackend job_backend() {
  return {.name = kJobBackend,
          .state = state_of_jobs,
          .install = install_as_job,
          .remove = [](HostShell& shell) { return remove_jobs(shell, "", ""); }};
}

}  // namespace stage
