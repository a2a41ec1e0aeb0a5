#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/space/tier_walk.h"

namespace stage {

struct IdenticalItems {
  std::vector<std::string> paths;
  std::uint64_t bytes = 0;  // Of the largest.
};

// Something that can go without loss.
struct Freeable {
  std::string path;
  std::uint64_t bytes = 0;
  std::string reason;
  std::string command;  // It checks again before it deletes.
};

struct DiskUsage {
  std::vector<TierUsage> tiers;
  std::vector<IdenticalItems> identical;  // The largest waste first.
  std::vector<Freeable> freeable;         // The largest first.
};

// Measures one tier, or those that are shared, or if none is, all that the nodes have in common.
// Reads no payload.
DiskUsage disk_usage(Context& context, const std::optional<std::string>& tier);

}  // namespace stage
