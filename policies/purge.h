#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace stage {

using Time = std::chrono::sys_time<std::chrono::nanoseconds>;

inline Time time_from_ns(std::int64_t since_epoch) {
  return Time(std::chrono::nanoseconds(since_epoch));
}

// The time from which the purge counts a file's age. Sites do not say which timestamp they go by,
// so this takes the older one.
inline Time purge_clock_start(Time accessed, Time modified) { return std::min(accessed, modified); }

// The time until the purge may take a file. It is negative once the file may have been taken.
inline std::chrono::seconds time_until_purge(Time clock_start, std::chrono::seconds purge_after,
                                             Time now) {
  using std::chrono::floor;
  using std::chrono::seconds;
  return floor<seconds>(clock_start) + purge_after - floor<seconds>(now);
}

inline bool may_be_purged(Time clock_start, std::chrono::seconds purge_after, Time now) {
  return time_until_purge(clock_start, purge_after, now).count() <= 0;
}

}  // namespace stage
