#pragma once

#include <string>

#include "core/records/plan.h"

namespace stage {

struct RemoveRequest {
  std::string location;
  bool now = false;    // Skip the trash; of what is there already, empty it.
  bool force = false;  // Even if it is pinned or leased.
};

// Removes one of the caller's items, which frees its name, or something under a tracked path.
Steps remove(Context& context, const RemoveRequest& request);

}  // namespace stage
