#include "io/fs/tick.h"

#include <algorithm>

namespace stage {
namespace {

using std::chrono::nanoseconds;

// The kernel's coarse clock ticks at least every 10 ms, and lags the true time by as much.
constexpr std::chrono::milliseconds kFineTick{20};

}  // namespace

void TickWait::include(const Stamp& stamp) {
  const nanoseconds tick = stamp.ctime_ns % std::nano::den == 0 ? kWholeSecondTick : kFineTick;
  last_end_ = std::max(last_end_, nanoseconds(stamp.ctime_ns) + tick);
  longest_tick_ = std::max(longest_tick_, tick);
}

void TickWait::wait(Scheduler& scheduler) const {
  const nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  scheduler.sleep_for(std::min(last_end_ - now, longest_tick_));
}

}  // namespace stage
