#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/space/space.h"

namespace stage {

// The room in each tier as a plan will leave it. A tier's quotas are asked only once they matter.
class Spaces {
 public:
  Spaces(Context& context, Holds& holds, Copies& copies)
      : context_(context), holds_(holds), copies_(copies) {}

  Space& of(const Tier& tier);

  // As in Space, for the tier of the resolved `path`.
  void count_as_freed(const std::string& path, Amount amount);
  void count_as_trashed(const std::string& path, Amount amount);
  void count_draft_as_cleared(const std::string& path);

 private:
  using Change = std::function<void(Space&)>;
  void change(const std::string& path, Change change);

  Context& context_;
  Holds& holds_;
  Copies& copies_;
  std::map<std::string, Space> spaces_;  // Both are by the tier's root.
  std::map<std::string, std::vector<Change>> waiting_;
};

}  // namespace stage
