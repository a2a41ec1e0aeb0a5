#include "policies/resuming.h"

#include <algorithm>
#include <set>

#include "policies/progress.h"

namespace stage {

bool meets(const ResumeFacts& checkpoint, Need need) {
  if (need == Need::kLoadable) return checkpoint.loadable;
  return checkpoint.state == CheckpointState::kComplete &&
         (need == Need::kComplete || checkpoint.resumable);
}

bool is_preferable(const ResumeFacts& other, const ResumeFacts& newest, Need need) {
  if (!meets(other, need) || records_more(newest.recorded, other.recorded)) return false;
  if (records_more(other.recorded, newest.recorded)) return true;
  // Some trainers keep the optimizer only in numbered checkpoints, and others only in "last.pt".
  const bool is_as_new =
      other.key.is_set() ? need == Need::kResumable : !is_clearly_later(newest.saved, other.saved);
  return other.has_optimizer && !newest.has_optimizer && is_as_new;
}

bool saves_only_weights(std::span<const ResumeFacts> checkpoints) {
  return std::ranges::any_of(
      checkpoints, [](const ResumeFacts& one) { return one.is_never_resumable && !one.is_final; });
}

std::optional<std::string> sign_of_earlier_save(std::span<const ResumeFacts> checkpoints,
                                                Need need) {
  const bool has_only_weights = need != Need::kLoadable && saves_only_weights(checkpoints);
  std::set<Key> unfinished;
  for (const ResumeFacts& one : checkpoints) {
    if (one.is_never_resumable || (has_only_weights && !one.was_finished)) continue;
    if (one.was_finished || one.state != CheckpointState::kWriting) return one.path + " was saved";
    if (one.was_saved_over) return one.path + " may have been complete before it was overwritten";
    if (one.may_be_thinned) return one.path + " is old enough to have been purged";
    // A first save is always of the same step, however often it is tried.
    unfinished.insert(one.key);
    if (unfinished.size() > 1) return "training went on past " + one.path;
  }
  return std::nullopt;
}

}  // namespace stage
