#include <fmt/core.h>
#include <algorithm>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/records/record_file.h"
#include "core/remotes/ssh.h"
#include "core/slurm/job_output.h"
#include "core/slurm/slurm.h"
#include "daemon/schedule/way.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::string_view kScriptPrefix = "job-";

// The next night's job is submitted first, and by the shell, so that nothing which befalls the
// sweep can end the chain. Removing the script does.
constexpr const char* kScript = R"(#!/bin/sh
# stage-job 1: the nightly sweep, which `stage schedule` looks after.
test -e {script} || exit 0
for pause in 0 10 60 300; do
  sleep $pause
  {submit} && is_submitted=yes && break
done
{sweep} && test "$is_submitted" = yes
)";

std::vector<QueuedJob> queued_jobs(Node& node) {
  const ChildResult listed = node.run(shell_line(
      {"squeue", "--noheader", "--all", "--user=" + std::to_string(node.context.caller.user.id),
       "--name=" + sweep_job_name(node.context, job_way().name), "--format=%i %T %r"}));
  if (!listed.succeeded()) {
    throw Error(Failure::kIo, "on " + node.name() + ", squeue " + listed.describe_failure(),
                "check that Slurm works there: sinfo");
  }
  return jobs_in_squeue(listed.out);
}

// Returns whether there were any.
bool remove_scripts(Context& context, const std::string& except) {
  const std::optional<Folder> folder = UserState(context, kScheduleSection).find();
  bool has_removed = false;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(kScriptPrefix) || name == except) continue;
    folder->remove_file(name);
    has_removed = true;
  }
  return has_removed;
}

// A sweep that is running may finish.
void cancel_pending(Node& node, const std::string& except) {
  for (const QueuedJob& job : queued_jobs(node)) {
    if (job.is_pending && job.id != except) node.ask(shell_line({"scancel", job.id}));
  }
}

// Each job gets the same small environment, so nothing of one night's job reaches the next.
std::string submit_line(Node& node, const Schedule& schedule, const std::string& script) {
  std::vector<std::string> words{
      "/usr/bin/env", "-i", "PATH=" + parent_of(node.ask("command -v sbatch")) + ":/usr/bin:/bin"};
  for (const char* name : {"HOME", "SLURM_CONF", "SLURM_CONF_SERVER"}) {
    const std::string value = node.context.caller.variable(name);
    if (!value.empty()) words.push_back(name + ("=" + value));
  }
  // A time that is not still to come today means tomorrow.
  words.insert(words.end(),
               {"sbatch", "--parsable", "--begin=" + schedule.at.text(), "--dependency=singleton",
                "--no-requeue", "--export=ALL", "--propagate=NONE"});
  std::ranges::move(sweep_job_options(node.context, schedule), std::back_inserter(words));
  words.push_back(script);
  return shell_line(words);
}

void install_as_job(Node& node, const Schedule& schedule) {
  const UserState state(node.context, kScheduleSection);
  const Folder folder = state.make();
  const std::string name = std::string(kScriptPrefix) + unique_suffix() + ".sh";
  const std::string script = join(folder.path(), name);
  const std::string submit = submit_line(node, schedule, script);
  const std::string text =
      fmt::format(kScript, fmt::arg("script", shell_quote(script)), fmt::arg("submit", submit),
                  fmt::arg("sweep", schedule.command));
  replace_file(folder, name, state.file_permissions(folder),
               [&](const File& file) { file.write(0, text); });
  std::string id;
  try {
    id = submitted_id(node.run(submit));
  } catch (const Error&) {
    folder.remove_file(name);
    throw;
  }
  remove_scripts(node.context, name);
  cancel_pending(node, id);
}

Presence look(Node& node) {
  const std::vector<QueuedJob> jobs = queued_jobs(node);
  if (jobs.empty()) return Presence::kMissing;
  return std::ranges::all_of(jobs, &QueuedJob::is_held) ? Presence::kDisabled : Presence::kActive;
}

bool remove_job(Node& node) {
  const bool was_there = remove_scripts(node.context, "");
  cancel_pending(node, "");
  return was_there;
}

}  // namespace

Way job_way() {
  return {.name = "job",
          .check = [](Node& node) { queued_jobs(node); },
          .install = install_as_job,
          .look = look,
          .remove = remove_job};
}

}  // namespace stage
