#include "policies/checkpoints.h"

#include <array>
#include <cmath>
#include <tuple>

namespace stage {
namespace {

// Ranks on different nodes, and saves in quick succession, disagree by less than this.
constexpr std::chrono::seconds kClearlyLater{60};
constexpr std::chrono::days kAbandonedAfter{1};

}  // namespace

std::string_view to_string(CheckpointState state) {
  constexpr std::array kNames{"complete", "writing", "damaged", "unknown"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view to_string(MetricMode mode) { return mode == MetricMode::kMin ? "min" : "max"; }

std::string_view to_string(Order order) { return order == Order::kStep ? "step" : "time"; }

bool is_newer(const Position& a, const Position& b, Order order) {
  if (order == Order::kStep) return std::tie(a.step, a.saved) > std::tie(b.step, b.saved);
  return std::tie(a.saved, a.step) > std::tie(b.saved, b.step);
}

bool contradicts(const Position& other, const Position& newest) {
  return other.step < newest.step && other.saved > newest.saved + kClearlyLater;
}

bool is_abandoned(Time last_change, bool is_followed_by_complete_save, Time now) {
  return is_followed_by_complete_save && last_change <= now - kAbandonedAfter;
}

std::optional<MetricMode> mode_by_name(std::string_view metric) {
  if (metric.ends_with("loss") || metric.ends_with("perplexity")) return MetricMode::kMin;
  return std::nullopt;
}

std::optional<std::size_t> best_of(std::span<const double> values, MetricMode mode) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    if (!best || (mode == MetricMode::kMin ? values[i] < values[*best] : values[i] > values[*best]))
      best = i;
  }
  return best;
}

}  // namespace stage
