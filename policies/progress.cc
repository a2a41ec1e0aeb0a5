#include "policies/progress.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace stage {
namespace {

// The numbers of folds, seeds and years rise by less than this.
constexpr std::int64_t kLeastSaveInterval = 5;

// Whether the two could be saves at a fixed interval, as 200 and 300 are, or 199 and 299.
bool are_round_steps(const Position& lower, const Position& higher) {
  if (!lower.step || !higher.step || *lower.step < 0) return false;
  const std::int64_t interval = *higher.step - *lower.step;
  if (interval < kLeastSaveInterval) return false;
  const std::int64_t rest = *lower.step % interval;
  return rest <= 1 || rest == interval - 1;
}

// Trainers count from 0 or from 1, and not always alike in the name and in the file.
bool records_its_number(const NumberedSave& checkpoint) {
  const auto is_near = [&](const std::optional<std::int64_t>& count) {
    return count && *count >= 0 && std::abs(*count - checkpoint.position.step.value_or(0)) <= 1;
  };
  return is_near(checkpoint.recorded.step) || is_near(checkpoint.recorded.epoch);
}

// Whether the numbers rise with time, and three are evenly spaced. The list is sorted by key.
bool rise_as_steps_do(const std::vector<NumberedSave>& checkpoints) {
  bool has_even_intervals = false;
  for (std::size_t i = 1; i < checkpoints.size(); ++i) {
    const Position& lower = checkpoints[i - 1].position;
    const Position& higher = checkpoints[i].position;
    if (higher.saved <= lower.saved) return false;
    has_even_intervals = has_even_intervals || (i >= 2 && are_round_steps(lower, higher) &&
                                                checkpoints[i - 2].position.step ==
                                                    *lower.step - (*higher.step - *lower.step));
    // Steps that start again in each epoch may as well be those of the next fold.
    if (higher.step < lower.step) return false;
  }
  return has_even_intervals;
}

}  // namespace

bool contents_deny_order(const NumberedSave& lower, const NumberedSave& higher) {
  const Key& low = lower.recorded;
  const Key& high = higher.recorded;
  if (lower.position.key() >= higher.position.key()) return false;
  if (low.epoch && high.epoch && low.epoch != high.epoch) return low.epoch > high.epoch;
  if (low.step && high.step) return low.step >= high.step;
  return low.epoch && high.epoch && !are_round_steps(lower.position, higher.position);
}

bool records_more(const Key& a, const Key& b) {
  if (a.epoch && b.epoch && a.epoch != b.epoch) return a.epoch > b.epoch;
  return a.step && b.step && a.step > b.step;
}

bool counts_progress(std::span<const NumberedSave> all, Label label) {
  if (label == Label::kStrong) return true;
  // A checkpoint and its copies count once, and a copy records nothing.
  std::vector<NumberedSave> checkpoints(all.begin(), all.end());
  std::ranges::sort(checkpoints, [](const NumberedSave& a, const NumberedSave& b) {
    return std::pair(a.position.key(), b.recorded) < std::pair(b.position.key(), a.recorded);
  });
  const auto repeats = std::ranges::unique(
      checkpoints, {}, [](const NumberedSave& checkpoint) { return checkpoint.position.key(); });
  checkpoints.erase(repeats.begin(), repeats.end());

  std::vector<NumberedSave> recording = checkpoints;
  std::erase_if(recording,
                [](const NumberedSave& checkpoint) { return checkpoint.recorded == Key(); });
  if (std::ranges::adjacent_find(recording, contents_deny_order) != recording.end()) return false;
  return label == Label::kWeak || rise_as_steps_do(checkpoints) ||
         (!recording.empty() && std::ranges::all_of(recording, records_its_number));
}

}  // namespace stage
