#include "policies/checkpoints.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

namespace stage {
namespace {

// Ranks on different nodes, and saves in quick succession, disagree by less than this.
constexpr std::chrono::seconds kClearlyLater{60};
constexpr std::chrono::seconds kClockSkew{2};
constexpr std::chrono::days kAbandonedAfter{1};

}  // namespace

std::string_view to_string(CheckpointState state) {
  constexpr std::array kNames{"complete", "writing", "damaged", "unknown"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view to_string(MetricMode mode) { return mode == MetricMode::kMin ? "min" : "max"; }

std::string_view to_string(Order order) { return order == Order::kStep ? "step" : "time"; }

std::strong_ordering Key::operator<=>(const Key& other) const {
  const auto comparable = [](const Key& key) {
    return std::tuple(key.epoch, key.epoch && !key.step, key.step);
  };
  return comparable(*this) <=> comparable(other);
}

void fill_in_epochs(std::span<Position* const> positions) {
  std::vector<Position> known;
  for (const Position* position : positions) {
    if (position->epoch && position->step) known.push_back(*position);
  }
  if (known.empty() || known.size() == positions.size()) return;
  std::ranges::sort(known, {}, &Position::key);
  const bool steps_run_on = std::ranges::is_sorted(known, {}, &Position::step);
  for (Position* position : positions) {
    if (position->epoch || !position->step) continue;
    position->epoch = known.front().epoch;
    for (const Position& other : known) {
      if (steps_run_on ? other.step <= position->step : other.saved <= position->saved)
        position->epoch = other.epoch;
    }
  }
}

bool is_newer(const Position& a, const Position& b, Order order) {
  if (order == Order::kStep) return std::pair(a.key(), a.saved) > std::pair(b.key(), b.saved);
  return std::pair(a.saved, a.key()) > std::pair(b.saved, b.key());
}

bool contradicts(const Position& other, const Position& newest) {
  return other.key() < newest.key() && is_clearly_later(other.saved, newest.saved);
}

bool is_later(Time a, Time b) { return a > b + kClockSkew; }

bool is_clearly_later(Time a, Time b) { return a > b + kClearlyLater; }

std::vector<std::size_t> newest_first(std::span<const Candidate> candidates, Order order,
                                      bool is_saved_over) {
  // The key that each candidate is sorted by, and whether that key is borrowed. A candidate without
  // a key borrows the highest key among those that were saved before it.
  std::vector<std::pair<Key, bool>> places;
  for (const Candidate& one : candidates) {
    auto& place = places.emplace_back(order == Order::kStep ? one.position.key() : Key(), false);
    if (place.first.is_set() || order != Order::kStep || one.is_copy || one.is_named_best) continue;
    for (const Candidate& other : candidates) {
      if (other.position.key().is_set() && is_later(one.position.saved, other.position.saved))
        place = std::max(place, std::pair(other.position.key(), true));
    }
  }
  const auto rank = [&](std::size_t i) {
    const Candidate& one = candidates[i];
    const bool has_key = places[i].first.is_set();
    // An original with a key precedes its copies whatever its time, which cp may have changed.
    return std::tuple(one.is_final, is_saved_over && !one.is_copy, places[i],
                      has_key && !one.is_copy, !one.is_named_best, one.position.saved, !one.is_copy,
                      one.position.key(), !one.is_packed, i);
  };
  std::vector<std::size_t> indices(candidates.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::sort(indices, [&](std::size_t a, std::size_t b) {
    const bool differ_in_key = !is_saved_over && candidates[a].is_final == candidates[b].is_final &&
                               places[a] != places[b];
    return differ_in_key ? places[a] > places[b] : rank(a) > rank(b);
  });
  return indices;
}

bool is_abandoned(Time last_change, bool is_followed_by_complete_checkpoint, Time now) {
  return is_followed_by_complete_checkpoint && last_change <= now - kAbandonedAfter;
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
