#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/item_records.h"
#include "core/lifecycle/last_sweep.h"
#include "core/runs/tracked.h"
#include "policies/room.h"

namespace stage {

struct TierStatus {
  Tier tier;
  std::string trouble;  // Why the tier cannot be reached. If set, the fields below are empty.
  std::vector<Quota> quotas;
  Amount staged;  // The total of the tier's items, drafts and trash.
};

// Data that the purge or its tier's end may soon take, and that has no lasting copy.
struct AtRisk {
  std::string path;
  std::uint64_t bytes = 0;
  Time deadline;
  bool is_tracked = false;
  std::string command;  // The command that would save the data.
};

// Another member's item on an ending tier, of which the caller sees no lasting copy.
struct TeammateAtRisk {
  ItemRecord item;
  Time deadline;
};

struct Status {
  std::vector<TierStatus> tiers;
  std::vector<Tracked> tracked;
  std::vector<AtRisk> at_risk;                 // The soonest first.
  std::vector<TeammateAtRisk> others_at_risk;  // Sorted by path.
  std::optional<LastSweep> last_sweep;
};

// Gathers what `stage status` shows, which takes a walk of the purged and ending tiers. Warns of
// what it cannot read, and writes nothing but caches.
Status status(Context& context);

}  // namespace stage
