#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/slurm/job_output.h"
#include "core/tiers/context.h"
#include "io/process/child.h"

namespace stage {

// How long a Slurm command may take, unless its caller can do without the answer.
inline constexpr std::chrono::minutes kSlurmTimeLimit{2};

// Runs Slurm's commands, on this node or through a shell on another host. Nothing else in stage
// runs one.
class SlurmClient {
 public:
  using Words = std::vector<std::string>;
  using Runner = std::function<ChildResult(const Words& command, std::string_view input)>;

  // Runs each command as a child of this process, in the environment of environment_for().
  explicit SlurmClient(Context& context, std::chrono::milliseconds time_limit = kSlurmTimeLimit,
                       const ChildOptions& options = {});
  // Runs each command with `runner`. Errors say that it ran on `host`.
  SlurmClient(Context& context, std::string host, Runner runner);

  ChildResult run(const Words& command) const { return runner_(command, {}); }

  // The command that prints Slurm's version.
  static Words version_command() { return {"sinfo", "-V"}; }

  // The command that submits a job with these options of sbatch.
  static Words submit_command(const Words& options);
  // The same command with a small environment of its own. A job can run it to submit a successor
  // that inherits nothing from the job.
  Words isolated_submit_command(const Words& options) const;
  // Runs a command of the two functions above, and returns the job's id. Throws if there is no job.
  std::string submit(const Words& command) const { return submitted_id(run(command)); }
  // Returns sbatch's reason if Slurm says that a job with these options could never start.
  std::optional<std::string> why_cannot_start(const Words& options) const;

  // The caller's pending and running jobs that have this name. Throws if Slurm cannot be asked.
  std::vector<QueuedJob> jobs_named(const std::string& name) const;
  ChildResult try_cancel(const std::string& id) const { return run({"scancel", id}); }
  void cancel(const std::string& id) const { output_of("scancel", try_cancel(id)); }

  // Only a client with a Runner can give `input` to scrontab.
  ChildResult scrontab(const std::string& option, std::string_view input) const {
    return runner_({"scrontab", option}, input);
  }

 private:
  // Returns what `program` printed, or throws if it failed.
  std::string output_of(const std::string& program, const ChildResult& result) const;

  Context& context_;
  const std::string host_;
  const Runner runner_;
};

// The settings under `slurm`, as options of sbatch. No option needs quotes. The account defaults to
// the account of the calling job.
std::vector<std::string> job_options(const Context& context);

// The caller's environment, without the variables that would mislead the Slurm command `program`.
// The environment for sbatch also suits a shell that runs any of the commands but srun.
Environment environment_for(const Context& context, std::string_view program);

}  // namespace stage
