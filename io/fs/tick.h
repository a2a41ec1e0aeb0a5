#pragma once

#include <chrono>

#include "io/engine/scheduler.h"
#include "io/fs/file.h"

namespace stage {

inline constexpr std::chrono::milliseconds kWholeSecondTick{1050};

// A file's times move in ticks: whole seconds on Lustre, milliseconds elsewhere. A change within
// the tick of the last one leaves its stamp as it was. So a stamp proves something only about bytes
// that were read, or last seen, after that tick was over.
class TickWait {
 public:
  void include(const Stamp& stamp);

  // Returns once the tick of every included stamp is over. Waits one tick at most.
  void wait(Scheduler& scheduler) const;

 private:
  std::chrono::nanoseconds last_end_{};  // Since the epoch.
  std::chrono::nanoseconds longest_tick_{};
};

}  // namespace stage
