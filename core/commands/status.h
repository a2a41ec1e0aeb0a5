#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/lifecycle/last_sweep.h"
#include "core/runs/tracked.h"
#include "policies/room.h"

namespace stage {

struct TierStatus {
  Tier tier;
  std::string trouble;  // Why it cannot be reached; then the rest is empty.
  std::vector<Quota> quotas;
  Amount staged;  // Its items, drafts and trash.
};

struct AtRisk {
  std::string path;
  std::uint64_t bytes = 0;
  Time deadline;
  bool is_tracked = false;
  std::string command;  // That saves it.
};

struct Status {
  std::vector<TierStatus> tiers;
  std::vector<Tracked> tracked;
  std::vector<AtRisk> at_risk;  // The soonest first.
  std::optional<LastSweep> last_sweep;
};

// Walks the tiers that are purged. Warns of what it cannot read, and changes nothing but caches.
Status status(Context& context);

}  // namespace stage
