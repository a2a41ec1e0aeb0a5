#include "core/slurm/slurm.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "core/base/text.h"
#include "core/slurm/launch.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// srun takes its defaults from the job's variables, and these are meant for the trainer's steps.
constexpr auto kTrainersVariables = std::to_array<std::string_view>(
    {"SLURM_STDINMODE",     "SLURM_STDOUTMODE",     "SLURM_STDERRMODE",      "SRUN_INPUT",
     "SRUN_OUTPUT",         "SRUN_ERROR",           "SLURM_DISTRIBUTION",    "SLURM_HOSTFILE",
     "SRUN_CPUS_PER_TASK",  "SLURM_CPUS_PER_TASK",  "SLURM_TRES_PER_TASK",   "SLURM_CPUS_PER_GPU",
     "SLURM_MEM_PER_GPU",   "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES", "SLURM_GPUS",
     "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK",  "SLURM_GPUS_PER_SOCKET", "SLURM_GPU_BIND",
     "SLURM_TRES_BIND"});

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Whether the variable would give a new job the resources of the calling job, or the GPUs that the
// user asks for by default.
bool misleads_sbatch(const Context& context, std::string_view name) {
  if (name == "SLURM_CONF" || name == "SLURM_CONF_SERVER" || name == "SLURM_JWT") return false;
  if (name == "SBATCH_PARTITION" || name == "SBATCH_QOS" || name == "SBATCH_TIMELIMIT")
    return !context.settings.slurm.partition.empty();
  if (name == "TMPDIR") return context.caller.job().has_value();
  return starts_with_any(name,
                         {"SLURM_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "PMI_", "PMIX_"});
}

// Whether the variable would filter a job out of a command, or send the command to another cluster.
bool misleads_queue_commands(std::string_view name) {
  return name == "SLURM_CLUSTERS" || starts_with_any(name, {"SQUEUE_", "SCONTROL_", "SCANCEL_"});
}

SlurmClient::Words joined(SlurmClient::Words first, const SlurmClient::Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

SlurmClient::SlurmClient(Context& context, std::chrono::milliseconds time_limit,
                         const ChildOptions& options)
    : SlurmClient(context, host_name(),
                  [&context, time_limit, options](const Words& command, std::string_view input) {
                    STAGE_CHECK(input.empty());
                    return run_child(context.scheduler, command,
                                     environment_for(context, command.at(0)), time_limit, options);
                  }) {}

SlurmClient::SlurmClient(Context& context, std::string host, Runner runner)
    : context_(context), host_(std::move(host)), runner_(std::move(runner)) {}

SlurmClient::Words SlurmClient::submit_command(const Words& options) {
  return joined({"sbatch", "--parsable"}, options);
}

SlurmClient::Words SlurmClient::isolated_submit_command(const Words& options) const {
  const std::string sbatch = output_of("sbatch", run({"/bin/sh", "-c", "command -v sbatch"}));
  Words command{"/usr/bin/env", "-i", "PATH=" + parent_of(sbatch) + ":/usr/bin:/bin"};
  for (const std::string name : {"HOME", "SLURM_CONF", "SLURM_CONF_SERVER"}) {
    const std::string value = context_.caller.variable(name);
    if (!value.empty()) command.push_back(name + "=" + value);
  }
  return joined(command, submit_command(options));
}

std::optional<std::string> SlurmClient::why_cannot_start(const Words& options) const {
  const ChildResult test = run(joined({"sbatch", "--test-only", "--wrap=true"}, options));
  if (!test.failure.empty() || test.succeeded()) return std::nullopt;
  return "sbatch " + test.describe_failure();
}

std::vector<QueuedJob> SlurmClient::jobs_named(const std::string& name) const {
  const std::string user = std::to_string(context_.caller.user.id);
  return jobs_in_squeue(output_of("squeue", run({"squeue", "--noheader", "--all", "--user=" + user,
                                                 "--name=" + name, "--format=%i %T %r"})));
}

std::string SlurmClient::output_of(const std::string& program, const ChildResult& result) const {
  if (result.succeeded()) return result.out;
  throw Error(Failure::kIo, "on " + host_ + ", " + program + " " + result.describe_failure(),
              "check that Slurm works on that host: sinfo");
}

std::vector<std::string> job_options(const Context& context) {
  const SlurmSettings& slurm = context.settings.slurm;
  std::vector<std::string> options;
  if (!slurm.partition.empty()) options.push_back("--partition=" + slurm.partition);
  for (const std::string& account :
       {slurm.account, SlurmJob::of(context.caller).account,
        context.caller.variable("SBATCH_ACCOUNT"), slurm.project_account}) {
    if (!is_word(account, "._-+@")) continue;
    options.push_back("--account=" + account);
    break;
  }
  if (slurm.time_limit) {
    const auto minutes = std::chrono::ceil<std::chrono::minutes>(*slurm.time_limit);
    options.push_back("--time=" + std::to_string(minutes.count()));
  }
  if (slurm.cpus) options.push_back("--cpus-per-task=" + std::to_string(*slurm.cpus));
  return options;
}

Environment environment_for(const Context& context, std::string_view program) {
  Environment environment = context.caller.environment;
  const auto drop = [&](const std::function<bool(std::string_view)>& misleads) {
    std::erase_if(environment, [&](const auto& variable) { return misleads(variable.first); });
  };
  if (program == "sbatch") {
    drop([&](std::string_view name) { return misleads_sbatch(context, name); });
  } else if (program == "srun") {
    drop([](std::string_view name) { return std::ranges::count(kTrainersVariables, name) > 0; });
    // The tasks start in another working folder.
    if (const std::string settings = context.caller.variable("STAGE_CONFIG"); !settings.empty())
      environment["STAGE_CONFIG"] = context.caller.absolute(settings);
  } else {
    drop(misleads_queue_commands);
    environment["LC_ALL"] = "C";  // Their messages are parsed.
  }
  return environment;
}

}  // namespace stage
