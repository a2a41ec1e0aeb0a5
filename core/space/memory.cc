#include "core/space/memory.h"

#include <algorithm>

#include "core/slurm/launch.h"
#include "io/base/limits.h"

namespace stage {

// A container may hide the job's cgroup, so the memory that Slurm granted counts too.
std::optional<std::uint64_t> memory_left(const Caller& caller) {
  const std::uint64_t granted = SlurmJob::of(caller).memory_bytes;
  const std::optional<std::uint64_t> spare = spare_memory();
  if (granted == 0) return spare;
  return std::min(granted, spare.value_or(granted));
}

}  // namespace stage
