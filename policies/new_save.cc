#include "policies/new_save.h"

#include "policies/checkpoints.h"

namespace stage {

bool is_newly_saved(const NewSaveFacts& save, Time now) {
  const auto is_old = [&](Time time) {
    return save.purge_after && may_be_purged(time, *save.purge_after, now);
  };
  if (is_old(save.written) && !save.resumable) return false;
  if (save.has_higher_key) return true;
  return is_old(save.latest_seen) ? is_clearly_later(save.written, save.latest_seen)
                                  : save.written > save.latest_seen;
}

}  // namespace stage
