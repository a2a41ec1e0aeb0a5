#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

// Counts the saves that a trainer deletes before they have been copied, and warns of them.
class MissedSaves {
 public:
  explicit MissedSaves(std::string run) : run_(std::move(run)) {}

  // Lists the run's saves. A new save counts as waiting for its copy, except at the first look.
  void look(Context& context);
  // Says whether `save` is still waiting for its copy.
  void set_waiting(const FoundCheckpoint& save, bool is_waiting);

  std::uint64_t count() const { return count_; }

 private:
  // A save may be renamed when it is finished, so it is known by its folder and its key.
  using Saves = std::map<std::pair<std::string, Key>, bool>;

  const std::string run_;
  Saves is_waiting_;
  bool has_looked_ = false;
  std::uint64_t count_ = 0;
};

}  // namespace stage
