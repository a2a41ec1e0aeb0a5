#pragma once

#include <cstdint>

#include "policies/purge.h"

namespace stage {

enum class CheckpointState : std::uint8_t { kComplete, kWriting, kDamaged, kUnknown };

enum class MetricMode : std::uint8_t { kMin, kMax };

}  // namespace stage
