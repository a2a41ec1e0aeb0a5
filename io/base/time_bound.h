#pragma once

#include <cstdint>

namespace stage {

// A time that is read from a file or a tool is clamped to this distance from 1970, so to the years
// 1824 to 2115. Then 64 bits of nanoseconds can hold the difference of two times, or a time plus a
// century.
inline constexpr std::int64_t kFurthestSeconds = 4'600'000'000;
inline constexpr std::int64_t kFurthestNanoseconds = kFurthestSeconds * 1'000'000'000;

}  // namespace stage
