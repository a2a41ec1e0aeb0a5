#include "policies/rollback.h"

#include <algorithm>
#include <optional>

namespace stage {

bool disputes_newest(const Candidate& other, bool other_is_save, const Position& newest) {
  // A final model, "best.pt" and "last.pt" are expected to be written after the numbered saves.
  return contradicts(other.position, newest) && !other.is_final && !other.is_named_best &&
         (!other_is_save || other.position.key().is_set());
}

bool is_rewound(std::span<const Position> by_step, Time since) {
  return std::ranges::any_of(by_step, [&](const Position& lower) {
    const Position& highest = by_step.front();
    return lower.key().is_set() && lower.saved >= since &&
           (highest.saved < since || contradicts(lower, highest));
  });
}

bool has_saved_below_a_copy(std::span<const Candidate> oldest_first) {
  std::optional<Position> highest;
  for (const Candidate& one : oldest_first) {
    if (highest && contradicts(one.position, *highest)) return true;
    if (one.is_copy && (!highest || one.position.key() > highest->key())) highest = one.position;
  }
  return false;
}

}  // namespace stage
