#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

// Counts the checkpoints that a trainer deletes before they have been copied, and warns of that.
// It remembers only the saves that are there.
class Misses {
 public:
  explicit Misses(std::string run) : run_(std::move(run)) {}

  // Lists the run's saves. Those of the first look are awaited only once await() says so.
  void look(Context& context);
  void await(const Save& save, bool is_awaited);

  std::uint64_t count() const { return count_; }

 private:
  // A save may be renamed when it is finished, so it is known by its folder and its key.
  using Saves = std::map<std::pair<std::string, Key>, bool>;

  const std::string run_;
  Saves is_awaited_;
  bool has_looked_ = false;
  std::uint64_t count_ = 0;
};

}  // namespace stage
