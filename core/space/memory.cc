#include "core/space/memory.h"

#include <algorithm>

#include "core/items/item.h"
#include "core/items/item_records.h"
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

std::optional<std::uint64_t> room_in_memory(Context& context, const std::string& folder) {
  std::optional<std::uint64_t> left = memory_left(context.caller);
  if (!left) return left;
  const std::uint64_t buffers = max_buffer_bytes(left);
  // Slurm's figure does not go down by what the job has put into memory already.
  Amount granted{SlurmJob::of(context.caller).memory_bytes};
  if (granted.bytes > 0 && context.caller.job() && context.tier_of(folder) != nullptr) {
    for (const ItemRecord& record : Records(context, folder).items()) {
      const std::optional<Item> item = Item::find_usable(context, record.path);
      if (item && item->header().provenance.job == context.caller.job()) granted -= record.size;
    }
    left = std::min(*left, granted.bytes);
  }
  return *left - std::min(*left, buffers);
}

}  // namespace stage
