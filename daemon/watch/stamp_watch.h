#pragma once

#include <optional>
#include <utility>

#include "io/engine/scheduler.h"
#include "io/fs/file.h"
#include "policies/tick.h"

namespace stage {

// Tells from one stat whether a folder must be listed again. Times may move in whole seconds, and
// by another machine's clock, so a stamp is trusted only once it has been seen for that long.
class StampWatch {
 public:
  // Both take nothing for a folder that is absent.
  bool differs_from(const std::optional<Stamp>& stamp) const { return stamp != stamp_; }
  bool needs_listing(const std::optional<Stamp>& stamp) {
    const Instant now = Scheduler::now();
    if (!tick_end_ || differs_from(stamp)) {
      stamp_ = stamp;
      tick_end_ = now + tick_left({}, FileClock::kUnknown, {});
      is_trusted_ = false;
    }
    return !std::exchange(is_trusted_, now > *tick_end_);
  }

  void doubt() { is_trusted_ = false; }

 private:
  std::optional<Stamp> stamp_;
  std::optional<Instant> tick_end_;
  bool is_trusted_ = false;
};

}  // namespace stage
