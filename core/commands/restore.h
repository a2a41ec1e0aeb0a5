#pragma once

#include <string>
#include <vector>

#include "core/records/plan.h"
#include "core/removal/trashed.h"

namespace stage {

struct InTrash {
  Trashed entry;
  std::uint64_t bytes = 0;
  Time due;  // When a sweep will empty it, or the purge may begin to take it.
};

// All that the caller can restore, the oldest first.
std::vector<InTrash> list_trash(Context& context);

// The entries that `location` means, the newest first: those from its path or from under it, or
// for a bare name those with that name. Throws Failure::kUsage if those came from several places.
std::vector<Trashed> find_trashed(Context& context, const std::string& location);

// Brings back the last thing that was removed from each path at or under `location`. Warns of
// what the purge has thinned.
Steps restore(Context& context, const std::string& location);

}  // namespace stage
