#include "core/tiers/storage_clock.h"

namespace stage {

Time storage_time(const Context& context, const Folder& folder) {
  Time now = context.caller.now();
  context.update_records("read the clock of " + folder.path(), [&] {
    folder.set_times_to_now();
    now = time_from_ns(folder.status().stamp.mtime_ns);
  });
  return now;
}

}  // namespace stage
