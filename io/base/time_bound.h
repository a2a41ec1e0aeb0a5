#pragma once

#include <cstdint>

namespace stage {

// A time that comes from outside is brought within this of 1970, so into the years 1824 to 2115.
// Then neither the difference of two nor a century more overflows 64 bits of nanoseconds.
inline constexpr std::int64_t kFurthestSeconds = 4'600'000'000;
inline constexpr std::int64_t kFurthestNanoseconds = kFurthestSeconds * 1'000'000'000;

}  // namespace stage
