#include "core/space/spaces.h"
#include <utility>

namespace stage {

Space& Spaces::of(const Tier& tier) {
  const std::string& root = context_.root_of(tier);
  Space& space = spaces_.try_emplace(root, context_, holds_, copies_, root).first->second;
  for (const Change& change : std::exchange(waiting_[root], {})) change(space);
  return space;
}

void Spaces::change(const std::string& path, Change change) {
  waiting_[context_.root_of(*context_.tier_of(path))].push_back(std::move(change));
}

void Spaces::count_as_freed(const std::string& path, Amount amount) {
  change(path, [path, amount](Space& space) { space.count_as_freed(path, amount); });
}

void Spaces::count_draft_as_cleared(const std::string& path) {
  change(path, [path](Space& space) { space.count_draft_as_cleared(path); });
}

void Spaces::count_as_trashed(const std::string& path, Amount amount) {
  change(path, [amount](Space& space) { space.count_as_trashed(amount); });
}

}  // namespace stage
