#include "core/slurm/slurm.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {

bool is_via_slurm(const std::string& via) { return lower_case(via) == "slurm"; }

std::vector<std::string> job_options(const Context& context) {
  const SlurmSettings& slurm = context.settings.slurm;
  std::vector<std::string> options;
  if (!slurm.partition.empty()) options.push_back("--partition=" + slurm.partition);
  for (const std::string& account : {slurm.account, context.caller.variable("SLURM_JOB_ACCOUNT"),
                                     context.caller.variable("SBATCH_ACCOUNT")}) {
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

Environment environment_for_slurm(const Context& context) {
  const bool leaves_the_queue_open = context.settings.slurm.partition.empty();
  const auto is_unwanted = [&](const std::string& name) {
    if (name == "SLURM_CONF" || name == "SLURM_CONF_SERVER" || name == "SLURM_JWT") return false;
    if (name == "SBATCH_PARTITION" || name == "SBATCH_QOS" || name == "SBATCH_TIMELIMIT") {
      return !leaves_the_queue_open;
    }
    if (name == "TMPDIR") return context.caller.job().has_value();
    return std::ranges::any_of(
        std::array{"SLURM_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "PMI_", "PMIX_"},
        [&](const char* prefix) { return name.starts_with(prefix); });
  };
  Environment environment = context.caller.environment;
  std::erase_if(environment, [&](const auto& variable) { return is_unwanted(variable.first); });
  return environment;
}

std::string submitted_id(const ChildResult& sbatch) {
  // A site's wrapper may print more.
  for (const std::string& line : split(sbatch.succeeded() ? sbatch.out : "", "\n")) {
    std::string id = line.substr(0, line.find(';'));
    if (!id.empty() && std::ranges::all_of(id, is_digit)) return id;
  }
  if (!sbatch.failure.empty()) {
    throw Error(Failure::kIo, "cannot submit a job: sbatch " + sbatch.failure,
                "check that Slurm works on this node: sinfo");
  }
  const std::string said = join_list(split(sbatch.err + sbatch.out, "\n"), "; ");
  const bool is_our_choice = said.find("nvalid") != std::string::npos;
  throw Error(is_our_choice ? Failure::kUsage : Failure::kIo, "Slurm took no job: " + said,
              "check slurm.partition, slurm.account and slurm.time_limit in: stage config");
}

}  // namespace stage
