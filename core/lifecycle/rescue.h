#pragma once

#include <string>
#include <vector>

#include "core/lifecycle/risks.h"
#include "core/space/spaces.h"
#include "core/transfer/transfer.h"

namespace stage {

// Data that is due for a rescue, but could not be copied.
struct Unrescued {
  std::string path;
  std::uint64_t bytes = 0;
  Time deadline;
  Error why;
  std::string ending;  // If the deadline is the end of its tier, the text of describe_end().

  static Unrescued of(Context& context, const std::string& path, std::uint64_t bytes, Time deadline,
                      const Error& why);
};

// Copies a complete save into `folder` as a rescue would, while its trainer may still delete it. If
// the save is a folder without a number, its logs are left out, since they never stop changing.
Outcome copy_live_save(Context& context, const Snapshot& snapshot, const Series& series,
                       const Checkpoint& checkpoint, const std::string& folder,
                       const TransferOptions& options, bool is_unattended);

// Plans to copy each risk to the first target with room, to where `promote` would put it.
// Essential checkpoints come first, and the others only while a tenth of the quota stays free. What
// fits nowhere is added to `unrescued`. The arguments, and what the risks point to, must outlive
// the steps.
Steps plan_rescues(const Scope& scope, HoldIndex& holds, CopyIndex& copies, SpacePlanners& spaces,
                   std::vector<Risk> risks, std::vector<Unrescued>& unrescued);

}  // namespace stage
