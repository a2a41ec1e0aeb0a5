#pragma once

#include <chrono>

namespace stage {

inline constexpr std::chrono::milliseconds kWholeSecondTick{1050};

}  // namespace stage
