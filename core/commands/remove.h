#pragma once

#include <string>

#include "core/records/plan.h"

namespace stage {

struct RemoveRequest {
  std::string location;
  bool now = false;    // Delete for good, also what is in the trash already.
  bool force = false;  // Remove it even if it is pinned or leased.
};

// Removes one of the caller's items and frees its name, or removes data below a tracked path.
Steps remove(Context& context, const RemoveRequest& request);

}  // namespace stage
