#pragma once

#include <string>
#include <vector>

#include "core/lifecycle/risks.h"
#include "core/space/spaces.h"
#include "core/transfer/transfer.h"

namespace stage {

// What could not be rescued.
struct Unrescued {
  std::string path;
  std::uint64_t bytes = 0;
  Time deadline;
  Error why;
};

// Copies a complete save into `folder` as a rescue would, while its trainer may still delete it.
// Of a folder that has no number, the logs are left out: they would never rest.
Outcome copy_live_save(Context& context, const Snapshot& snapshot, const Series& series,
                       const Checkpoint& checkpoint, const std::string& folder,
                       const TransferOptions& options);

// Copies each risk to the first rescue tier with room, where `promote` would put it: the essential
// ones first, and the others while a tenth of the quota stays free. Adds those that fit nowhere to
// `unrescued`. All that is passed in, and what the risks point to, must outlive the steps.
Steps plan_rescues(const Scope& scope, Holds& holds, Copies& copies, Spaces& spaces,
                   std::vector<Risk> risks, std::vector<Unrescued>& unrescued);

}  // namespace stage
