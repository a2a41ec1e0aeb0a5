#include "core/space/memory.h"

#include <algorithm>

#include "core/base/whole_number.h"
#include "io/base/limits.h"

namespace stage {

// A container may hide the job's cgroup, so Slurm's variables count too. Zero there means no limit.
std::optional<std::uint64_t> memory_left(const Caller& caller) {
  const auto figure = [&](const char* name) {
    return whole_number(caller.variable(name)).value_or(0);
  };
  std::uint64_t mebibytes = figure("SLURM_MEM_PER_NODE");
  if (mebibytes == 0) mebibytes = figure("SLURM_MEM_PER_CPU") * figure("SLURM_CPUS_ON_NODE");
  const std::optional<std::uint64_t> spare = spare_memory();
  if (mebibytes == 0) return spare;
  return std::min(mebibytes << 20, spare.value_or(mebibytes << 20));
}

}  // namespace stage
