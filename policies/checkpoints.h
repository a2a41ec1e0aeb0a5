#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "policies/purge.h"

namespace stage {

enum class CheckpointState : std::uint8_t { kComplete, kWriting, kDamaged, kUnknown };

enum class MetricMode : std::uint8_t { kMin, kMax };

// What "newest" means in a run.
enum class Order : std::uint8_t { kStep, kTime };

std::string_view to_string(CheckpointState state);
std::string_view to_string(MetricMode mode);
std::string_view to_string(Order order);

// What all the files of one checkpoint have in common. A name with one count has it as its step,
// even if it counts epochs. An epoch without a step stands for the end of that epoch.
struct Key {
  std::optional<std::int64_t> epoch;
  std::optional<std::int64_t> step;

  bool is_set() const { return epoch || step; }
  bool operator==(const Key&) const = default;
  std::strong_ordering operator<=>(const Key& other) const;
};

// Where a checkpoint stands in its run. A copy stands where its source did.
struct Position {
  std::optional<std::int64_t> step;
  Time saved;
  std::optional<std::int64_t> epoch;

  Key key() const { return {epoch, step}; }
};

// Makes the keys of one run compare. Where only some have an epoch, each other one gets the epoch
// that its step, or else its time, falls into.
void fill_in_epochs(std::span<Position* const> positions);

// Each order settles the other's ties. No key counts as the lowest.
bool is_newer(const Position& a, const Position& b, Order order);

// Whether `other` has a lower key than `newest` and yet was written clearly later: after a restart
// or a rollback, or in a tree that was copied. Then only the user can say which is newer.
bool contradicts(const Position& other, const Position& newest);

// Whether `a` was written after `b`, by more than two nodes' clocks may differ.
bool is_later(Time a, Time b);
// The same, by more than the ranks of one save or two saves in quick succession may differ.
bool is_clearly_later(Time a, Time b);

// A checkpoint or a copy of one, among those that `latest` and `promote` choose from.
struct Candidate {
  Position position;
  bool is_copy = false;
  bool is_packed = false;
  bool is_final = false;
  bool is_named_best = false;  // As "best.pt" is. It may hold any earlier state.
};

// The indices of `candidates`. The final model comes first. One without a key, such as "last.pt",
// comes before those that were written earlier. Where a save and its copy tie, the save comes
// first, and a plain copy before a packed one. In a run that `is_saved_over`, the save always does.
std::vector<std::size_t> newest_first(std::span<const Candidate> candidates, Order order,
                                      bool is_saved_over);

// Whether an unfinished save will never be finished.
bool is_abandoned(Time last_change, bool is_followed_by_complete_save, Time now);

// The direction of a metric whose name leaves no doubt.
std::optional<MetricMode> mode_by_name(std::string_view metric);

// The first of the best values. NaN is never best, nor is the infinity that trainers start from.
std::optional<std::size_t> best_of(std::span<const double> values, MetricMode mode);

}  // namespace stage
