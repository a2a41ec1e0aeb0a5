#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "policies/purge.h"

namespace stage {

enum class CheckpointState : std::uint8_t { kComplete, kWriting, kDamaged, kUnknown };

enum class MetricMode : std::uint8_t { kMin, kMax };

// What "newest" means in a run.
enum class Order : std::uint8_t { kStep, kTime };

std::string_view to_string(CheckpointState state);
std::string_view to_string(MetricMode mode);
std::string_view to_string(Order order);

// Where a checkpoint stands in its run. A copy stands where its source did.
struct Position {
  std::optional<std::int64_t> step;
  Time saved;
};

// Each order settles the other's ties. No step counts as the lowest.
bool is_newer(const Position& a, const Position& b, Order order);

// Whether `other` has a lower step than `newest` and yet was written clearly later: after a restart
// or a rollback, or in a tree that was copied. Then only the user can say which is newer.
bool contradicts(const Position& other, const Position& newest);

// Whether an unfinished save will never be finished.
bool is_abandoned(Time last_change, bool is_followed_by_complete_save, Time now);

// The direction of a metric whose name leaves no doubt.
std::optional<MetricMode> mode_by_name(std::string_view metric);

// The first of the best values. NaN is never best, nor is the infinity that trainers start from.
std::optional<std::size_t> best_of(std::span<const double> values, MetricMode mode);

}  // namespace stage
