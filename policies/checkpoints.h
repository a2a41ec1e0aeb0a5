#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "policies/purge.h"

// The order of a run's checkpoints: which is the newest, and which is the best.
namespace stage {

enum class CheckpointState : std::uint8_t { kComplete, kWriting, kDamaged, kUnknown };

enum class MetricMode : std::uint8_t { kMin, kMax };

// What "newest" means in a run.
enum class Order : std::uint8_t { kStep, kTime };

std::string_view to_string(CheckpointState state);
std::string_view to_string(MetricMode mode);
std::string_view to_string(Order order);

// The counts in the names of a checkpoint's files. If a name has only one count, that is stored as
// the step, even if it counts epochs. An epoch without a step stands for the end of that epoch.
struct Key {
  std::optional<std::int64_t> epoch;
  std::optional<std::int64_t> step;

  bool is_set() const { return epoch || step; }
  bool operator==(const Key&) const = default;
  std::strong_ordering operator<=>(const Key& other) const;
};

// A checkpoint's place in its run: its key and its save time. A copy has its source's position.
struct Position {
  std::optional<std::int64_t> step;
  Time saved;
  std::optional<std::int64_t> epoch;

  Key key() const { return {epoch, step}; }
};

// Makes the keys of one run comparable. If only some have an epoch, each of the others gets the
// epoch that its step, or else its time, falls into.
void fill_in_epochs(std::span<Position* const> positions);

// Compares by `order`, and breaks a tie by the other order. An unset key counts as the lowest.
bool is_newer(const Position& a, const Position& b, Order order);

// Whether `other` has a lower key than `newest` and yet was written clearly later: after a restart
// or a rollback, or in a tree that was copied. Then only the user can say which is newer.
bool contradicts(const Position& other, const Position& newest);

// Whether `a` was written after `b`, by more than two nodes' clocks may differ.
bool is_later(Time a, Time b);
// Whether `a` is later by more than the ranks of one save, or two quick saves, may differ.
bool is_clearly_later(Time a, Time b);

// A checkpoint or a copy of one, among those that `latest` and `promote` choose from.
struct Candidate {
  Position position;
  bool is_copy = false;
  bool is_packed = false;
  bool is_final = false;
  bool is_named_best = false;  // It has a name like "best.pt", and so may hold any earlier state.
};

// Returns the indices of `candidates`, newest first. The final model comes first. A checkpoint
// without a key, such as "last.pt", comes before those that were written earlier. In a tie, the
// original comes before its copies, and a plain copy before a packed one. In a run that
// `is_saved_over`, the original always comes before the copies.
std::vector<std::size_t> newest_first(std::span<const Candidate> candidates, Order order,
                                      bool is_saved_over);

// Whether an unfinished checkpoint has lain so long that it will never be finished.
bool is_abandoned(Time last_change, bool is_followed_by_complete_checkpoint, Time now);

// The direction of a metric whose name leaves no doubt.
std::optional<MetricMode> mode_by_name(std::string_view metric);

// The index of the first best value. NaN is never best, nor is a trainer's initial infinity.
std::optional<std::size_t> best_of(std::span<const double> values, MetricMode mode);

}  // namespace stage
