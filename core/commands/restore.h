#pragma once

#include <string>
#include <vector>

#include "core/records/plan.h"
#include "core/removal/trashed.h"

namespace stage {

struct ListedTrash {
  Trashed entry;
  std::uint64_t bytes = 0;
  Time due;  // When a sweep will empty it, or the purge may begin to take it.
};

// Lists everything that the caller can restore, the oldest first.
std::vector<ListedTrash> list_trash(Context& context);

// Returns the entries of the trash that `location` means, the newest first. A path means what was
// removed at or below it. A bare name also means what had that name, and throws Failure::kUsage if
// such entries came from several places.
std::vector<Trashed> find_trashed(Context& context, const std::string& location);

// Returns a question that names what in the trash may have been meant by the mistyped `location`,
// or the empty string.
std::string ask_about_trash(Context& context, const std::string& location);

// Brings back the last thing that was removed from each path at or below `location`. Warns if the
// purge has taken some of it.
Steps restore(Context& context, const std::string& location);

}  // namespace stage
