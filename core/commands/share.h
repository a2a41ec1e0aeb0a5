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
  // Give an item the access that `promote` would have given it. A rescue gains the readers whom its
  // source shut out, and the group can no longer evict a pulled item.
  bool as_promoted = false;
};

struct ShareResult {
  std::string path;
  std::uint32_t group = 0;
  std::uint64_t entries = 0;
  std::vector<std::string> changed;     // In a dry run, the paths that would change.
  std::vector<std::string> unreadable;  // What the group still cannot read afterwards.
  std::vector<std::string> closed;      // Ancestors that the group cannot enter.

  // The error that the command ends with if the group still cannot read everything.
  std::optional<Error> failure() const;
};

// Makes a tree readable by a group, in place. Follows no link, and changes nothing above the tree.
ShareResult share(Context& context, const ShareRequest& request);

}  // namespace stage
