#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "io/base/error.h"

namespace stage {

inline constexpr std::array<std::pair<Failure, int>, 7> kExitCodes{{{Failure::kIo, 1},
                                                                    {Failure::kUsage, 2},
                                                                    {Failure::kNotFound, 3},
                                                                    {Failure::kDamaged, 4},
                                                                    {Failure::kNoRoom, 5},
                                                                    {Failure::kDenied, 6},
                                                                    {Failure::kStopped, 75}}};

inline int exit_code_of(Failure failure) {
  return std::ranges::find(kExitCodes, failure, &std::pair<Failure, int>::first)->second;
}

// Returns the failure that another `stage` process reported by its exit code.
inline Failure failure_of(int exit_code) {
  const auto* found = std::ranges::find(kExitCodes, exit_code, &std::pair<Failure, int>::second);
  return found == kExitCodes.end() ? Failure::kIo : found->first;
}

}  // namespace stage
