#include "core/slurm/launch.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "io/base/kernel_text.h"
#include "io/process/child.h"

namespace stage {
namespace {

// The batch script and the shell of salloc run in steps with ids from here on.
constexpr std::uint64_t kFirstSpecialStep = 0xFFFFFFF0;
constexpr int kMaxAncestors = 64;

// Returns the text after `start`, up to the first of the characters in `ends`.
std::string text_between(const std::string& text, const std::string& start, const char* ends) {
  const std::size_t at = text.find(start);
  if (at == std::string::npos) return {};
  const std::string rest = text.substr(at + start.size());
  return rest.substr(0, rest.find_first_of(ends));
}

// Returns the step that this process runs in, such as "0" or "batch". A job that was submitted from
// a step inherits that step's variables. They therefore count only where a container hides both our
// cgroup and the slurmstepd above us.
std::string step_of(const Caller& caller) {
  const std::string job = caller.variable("SLURM_JOB_ID");
  if (job.empty()) return {};
  std::string step = text_between(read_kernel_text("/proc/self/cgroup"), job + "/step_", "/\n");
  std::string process = "self";
  for (int i = 0; i < kMaxAncestors && step.empty() && !process.empty(); ++i) {
    const std::string title = read_kernel_text("/proc/" + process + "/cmdline");
    if (title.starts_with("slurmstepd: [")) step = text_between(title, job + ".", "+ ]");
    process = text_between(read_kernel_text("/proc/" + process + "/status"), "\nPPid:\t", "\n");
  }
  return step.empty() ? caller.variable("SLURM_STEP_ID") : step;
}

// MPI's variables can be inherited too, so a rank counts only if the job's script did not have it.
bool has_an_mpi_rank(const Caller& caller) {
  const std::string script = caller.variable("SLURM_TASK_PID");
  const std::vector<std::string> inherited = split(
      whole_number(script) ? read_kernel_text("/proc/" + script + "/environ") : "", {"\0", 1});
  return std::ranges::any_of(
      std::array{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID"},
      [&](const std::string& name) {
        const std::string rank = caller.variable(name);
        return !rank.empty() && std::ranges::count(inherited, name + "=" + rank) == 0;
      });
}

}  // namespace

SlurmJob SlurmJob::of(const Caller& caller) {
  const auto number = [&](const char* name) { return whole_number(caller.variable(name)); };
  const std::string id = caller.variable("SLURM_JOB_ID");
  std::uint64_t mebibytes = number("SLURM_MEM_PER_NODE").value_or(0);
  if (mebibytes == 0)
    mebibytes = number("SLURM_MEM_PER_CPU").value_or(0) * number("SLURM_CPUS_ON_NODE").value_or(0);
  return {.id = id,
          .cluster = caller.variable("SLURM_CLUSTER_NAME"),
          .account = caller.variable("SLURM_JOB_ACCOUNT"),
          .nodes = id.empty() ? std::nullopt : number("SLURM_JOB_NUM_NODES"),
          .task = number("SLURM_PROCID"),
          .restarts = number("SLURM_RESTART_COUNT").value_or(0),
          .memory_bytes = mebibytes << 20,
          .is_heterogeneous = !caller.variable("SLURM_HET_SIZE").empty(),
          .is_on_own_node = !caller.variable("SLURMD_NODENAME").empty()};
}

bool is_a_rank(const Caller& caller) {
  const bool is_interactive_shell = !caller.variable("SLURM_PTY_PORT").empty() && has_terminal();
  const std::optional<std::uint64_t> step = whole_number(step_of(caller));
  return (step && *step < kFirstSpecialStep && !is_interactive_shell) || has_an_mpi_rank(caller);
}

// Slurm counts steps from zero again after a requeue, so the name includes the number of restarts.
std::optional<std::string> name_of_shared_step(const Caller& caller) {
  const std::string step = caller.variable("SLURM_STEP_ID");
  if (step.empty() || caller.variable("SLURM_STEP_NUM_TASKS") == "1" || !is_a_rank(caller))
    return std::nullopt;
  return "/" + std::to_string(SlurmJob::of(caller).restarts) + "/" + step;
}

}  // namespace stage
