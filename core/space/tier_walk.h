#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/items/item_records.h"

namespace stage {

// Where the room in one tier went. Each of the three maps adds up to `total`.
struct TierUsage {
  const Tier* tier = nullptr;
  Amount total;
  std::map<std::string, Amount> by_member;
  // "pulled", "promoted", "automatic copies", "copied", "runs", "trash", "drafts" or "other".
  std::map<std::string, Amount> by_kind;
  // By the path of a run or of its folder of copies; for other data, of a folder near the top.
  std::map<std::string, Amount> by_run;
  std::vector<std::string> unread;  // Folders that are closed to the caller, and are not counted.
  std::vector<ItemRecord> items;    // The tier's recorded items that are there.
};

// Walks `tier`, leaving out the tiers inside it. An item that has not been touched since it was
// published is counted by its record, and not entered. Teammates' trash and drafts are counted by
// the usage table.
TierUsage measure_tier(Context& context, const Tier& tier);

}  // namespace stage
