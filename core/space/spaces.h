#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/space/space.h"

namespace stage {

// Holds a SpacePlanner for each tier. A tier's quotas are asked only when its planner is first
// needed, and changes are queued until then.
class SpacePlanners {
 public:
  SpacePlanners(Context& context, HoldIndex& holds, CopyIndex& copies)
      : context_(context), holds_(holds), copies_(copies) {}

  // Returns the tier's planner, with all changes so far applied.
  SpacePlanner& of(const Tier& tier) {
    const std::string& root = context_.root_of(tier);
    SpacePlanner& space = spaces_.try_emplace(root, context_, holds_, copies_, root).first->second;
    for (const Change& change : std::exchange(waiting_[root], {})) change(space);
    return space;
  }

  // These call the same methods of the planner for the tier that holds the resolved `path`.
  void count_as_freed(const std::string& path, Amount amount) {
    defer(path, [path, amount](SpacePlanner& space) { space.count_as_freed(path, amount); });
  }
  void count_as_trashed(const std::string& path, Amount amount) {
    defer(path, [amount](SpacePlanner& space) { space.count_as_trashed(amount); });
  }
  void count_draft_as_cleared(const std::string& path) {
    defer(path, [path](SpacePlanner& space) { space.count_draft_as_cleared(path); });
  }

 private:
  using Change = std::function<void(SpacePlanner&)>;
  void defer(const std::string& path, Change change) {
    waiting_[context_.root_of(*context_.tier_of(path))].push_back(std::move(change));
  }

  Context& context_;
  HoldIndex& holds_;
  CopyIndex& copies_;
  std::map<std::string, SpacePlanner> spaces_;  // Both maps are keyed by the tier's root.
  std::map<std::string, std::vector<Change>> waiting_;
};

}  // namespace stage
