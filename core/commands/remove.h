#pragma once

#include <string>

#include "core/records/plan.h"

namespace stage {

struct RemoveRequest {
  std::vector<std::string> locations;
  bool now = false;    // Delete for good, also what is in the trash already.
  bool spare = false;  // Delete it for good, but only if a lasting copy is proved.
  bool force = false;  // Remove it even if it is pinned or leased.
};

// Removes the caller's items and frees their names, or removes data below a tracked path. A run's
// folder of copies stands for the items in it. If any location is refused, nothing is removed.
Steps remove(Context& context, const RemoveRequest& request);

}  // namespace stage
