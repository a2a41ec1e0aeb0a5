#pragma once

#include <optional>
#include <utility>

#include "io/engine/scheduler.h"
#include "io/fs/file.h"
#include "policies/tick.h"

namespace stage {

// Tells from one stat whether a polled folder must be listed again. It is to a poller what
// TreeState is to a command, but never waits: the folder is listed again until its stamp has stood
// for a tick.
class StampWatch {
 public:
  // The stamp of an absent folder is std::nullopt.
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

  // Makes the next needs_listing() return true.
  void doubt() { is_trusted_ = false; }

 private:
  std::optional<Stamp> stamp_;
  std::optional<Instant> tick_end_;
  bool is_trusted_ = false;
};

}  // namespace stage
