#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/tiers/context.h"

namespace stage {

// A command on another host needs these variables to act for the caller's job. With them, its
// leases last as long as the job, and all pulls of the job get one version.
inline constexpr std::array kJobVariables{"SLURM_JOB_ID", "SLURM_CLUSTER_NAME", "PBS_JOBID"};
// The variables that say how much memory the job was granted.
inline constexpr std::array kJobMemoryVariables{"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"};
// The variable that tells Slurm's commands where their configuration is.
inline constexpr const char* kSlurmConfVariable = "SLURM_CONF";

// What Slurm's variables say about the job that the caller runs in. Outside a job, every field is
// empty, zero or false.
struct SlurmJob {
  static SlurmJob of(const Caller& caller);

  std::string id;
  std::string cluster;  // Old versions of Slurm do not give the name.
  std::string account;
  std::optional<std::size_t> nodes;
  std::optional<std::size_t> task;  // The number of this process among the tasks of its step.
  std::uint64_t restarts = 0;       // How often the job has been requeued.
  std::uint64_t memory_bytes = 0;   // The grant on this node. Zero means all of the node's memory.
  bool is_heterogeneous = false;
  bool is_on_own_node = false;  // It is false in a shell of salloc that runs on a login node.
};

// Whether srun or mpirun started this process. The same command may then run on other nodes too.
bool is_a_rank(const Caller& caller);

// If the caller is a task of a step that may have other tasks, returns a text that tells this step
// from the job's other steps.
std::optional<std::string> name_of_shared_step(const Caller& caller);

}  // namespace stage
