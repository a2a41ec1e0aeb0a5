#include "policies/rescue.h"

namespace stage {

RescueChoice choose_rescue(const RescueFacts& checkpoint) {
  if (checkpoint.state == CheckpointState::kComplete) return RescueChoice::kRescue;
  // What the purge has left of a teammate's save cannot be dropped together with its copy, as the
  // caller's own would be. So it may be the remains of a save that the rules no longer keep.
  if (!checkpoint.is_mine && checkpoint.is_past_deadline) return RescueChoice::kOnlyIfPinned;
  // The last save of a run that crashed is of no use while the run has a whole checkpoint.
  const bool may_be_of_use = checkpoint.state == CheckpointState::kUnknown ||
                             checkpoint.lacks_only_state || !checkpoint.has_complete_sibling;
  return may_be_of_use ? RescueChoice::kRescue : RescueChoice::kOnlyIfPinnedOrElseWarn;
}

std::string_view stem_of_save(std::string_view name) {
  return name.substr(0, name.find_first_of("0123456789"));
}

bool is_remains_of_save(std::string_view file, Time purge_clock, std::string_view stem,
                        std::chrono::seconds purge_after, Time now) {
  return file.starts_with(stem) && file.find_first_of("0123456789", stem.size()) == stem.size() &&
         may_be_purged(purge_clock, purge_after, now);
}

}  // namespace stage
