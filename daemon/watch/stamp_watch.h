#pragma once

#include <optional>
#include <utility>

#include "io/engine/scheduler.h"
#include "io/fs/file.h"

namespace stage {

// Tells from one stat whether a folder must be listed again. Times may move in whole seconds, and
// by another machine's clock, so a stamp is trusted only once it has been seen for that long.
class StampWatch {
 public:
  // Both take nothing for a folder that is absent.
  bool differs_from(const std::optional<Stamp>& stamp) const { return stamp != stamp_; }
  bool needs_listing(const std::optional<Stamp>& stamp) {
    const Instant now = Scheduler::now();
    if (!seen_since_ || differs_from(stamp)) {
      stamp_ = stamp;
      seen_since_ = now;
      is_trusted_ = false;
    }
    return !std::exchange(is_trusted_, now > *seen_since_ + kLongestTick);
  }

  void doubt() { is_trusted_ = false; }

 private:
  static constexpr std::chrono::milliseconds kLongestTick{1100};

  std::optional<Stamp> stamp_;
  std::optional<Instant> seen_since_;
  bool is_trusted_ = false;
};

}  // namespace stage
