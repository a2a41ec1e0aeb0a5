#pragma once

#include <chrono>
#include <optional>

#include "policies/purge.h"

namespace stage {

// A save that looks whole, and lies in the folder of a known run with a time that is not on record.
struct NewSaveFacts {
  Time written;      // By its largest files. The purge changes the time of its folder.
  Time latest_seen;  // The time of the run's last recorded save.
  bool resumable = false;
  bool has_higher_key = false;  // Its name is new too, and its key is beyond those on record.
  std::optional<std::chrono::seconds> purge_after;
};

// Whether a trainer has written the save since the run was last seen. If not, it may be what the
// purge has left of an old save, which can look whole and newer than it is.
bool is_newly_saved(const NewSaveFacts& save, Time now);

}  // namespace stage
