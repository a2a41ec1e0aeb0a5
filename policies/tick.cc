#include "policies/tick.h"

#include <algorithm>

namespace stage {
namespace {

// The kernel's coarse clock ticks at least every 10 ms, and lags the true time by as much.
constexpr std::chrono::milliseconds kFineTick{20};
// This allows for 50 ms between the clocks of two nodes.
constexpr std::chrono::milliseconds kSecondTick{1050};
constexpr std::chrono::minutes kMaxRemoteClockLag{1};

}  // namespace

bool is_whole_second(Time time) { return time.time_since_epoch().count() % std::nano::den == 0; }

std::chrono::nanoseconds tick_left(Time changed, FileClock clock, Time now) {
  if (clock == FileClock::kRemote && changed <= now - kMaxRemoteClockLag) return {};
  if (clock != FileClock::kLocal) return kSecondTick;
  const std::chrono::nanoseconds tick = is_whole_second(changed) ? kSecondTick : kFineTick;
  return std::clamp(changed, now - tick, now) + tick - now;
}

}  // namespace stage
