#pragma once

#include <chrono>
#include <cstdint>

#include "policies/purge.h"

namespace stage {

// A file's times move in ticks: whole seconds on Lustre and in the listings of remotes, and a few
// milliseconds elsewhere. A change within the same tick as the previous change leaves the stamp as
// it was. A stamp therefore proves something only about bytes that were read after its tick ended.

// How far the clock behind a file's times can be compared with this node's.
enum class FileClock : std::uint8_t {
  kLocal,    // The two agree, as on a mounted file system.
  kRemote,   // It gives whole seconds, and may be up to a minute behind.
  kUnknown,  // Its times only tell one state from another, so any of them may be fresh.
};

bool is_whole_second(Time time);

// How long after `now` a file that was last `changed` then could still change without getting a new
// time. This is never more than one tick, even for a time in the future.
std::chrono::nanoseconds tick_left(Time changed, FileClock clock, Time now);

}  // namespace stage
