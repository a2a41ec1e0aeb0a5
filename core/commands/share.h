#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

struct ShareRequest {
  std::string location;
  std::optional<std::string> group;  // By default, the tier's.
  bool check = false;                // Change nothing, and say what the group cannot read.
  // For a rescued item: give it the readers that `promote` would have, whomever its source shut
  // out.
  bool as_promoted = false;
};

struct Sharing {
  std::string path;
  std::uint32_t group = 0;
  std::uint64_t entries = 0;
  std::vector<std::string> changed;     // In a dry run, those that would be.
  std::vector<std::string> unreadable;  // To the group, afterwards.
  std::vector<std::string> closed;      // Folders above that the group cannot enter.
};

// Makes a tree readable by a group, in place. Follows no link, and changes nothing above the tree.
Sharing share(Context& context, const ShareRequest& request);

}  // namespace stage
