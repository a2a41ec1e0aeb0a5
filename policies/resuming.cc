#include "policies/resuming.h"

#include <algorithm>
#include <set>

namespace stage {

bool meets(const ResumeFacts& checkpoint, Need need) {
  if (need == Need::kLoadable) return checkpoint.loadable;
  return checkpoint.state == CheckpointState::kComplete &&
         (need == Need::kComplete || checkpoint.resumable);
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
    if (one.may_be_thinned) return one.path + " is old enough to have been purged";
    // A first save is always of the same step, however often it is tried.
    unfinished.insert(one.key);
    if (unfinished.size() > 1) return "it went on past " + one.path;
  }
  return std::nullopt;
}

}  // namespace stage
