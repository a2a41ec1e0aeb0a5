#include "daemon/watch/missed_saves.h"

#include <fmt/format.h>

#include <bit>

#include "core/items/storage_view.h"
#include "core/layouts/layouts.h"

namespace stage {

void MissedSaves::look(Context& context) {
  const StorageView view(context);
  const Layouts layouts(view, context.settings);
  Saves now;
  for (const FoundCheckpoint& save : layouts.find_run_alone(run_).saves) {
    if (save.is_numbered()) now[{save.folder, save.key}] = has_looked_;
  }
  for (const auto& [save, is_waiting] : is_waiting_) {
    if (now.contains(save)) {
      now[save] = is_waiting;
    } else if (is_waiting) {
      context.reporter.note(fmt::format("step {} of {} was deleted before it was promoted",
                                        save.second.step.value_or(save.second.epoch.value_or(0)),
                                        run_));
      ++count_;
      if (count_ == 1 || !std::has_single_bit(count_)) continue;
      context.reporter.warn(fmt::format(
          "{} checkpoints of {} were deleted before they could be promoted; have the trainer keep "
          "more of them, or save less often",
          count_, run_));
    }
  }
  is_waiting_ = std::move(now);
  has_looked_ = true;
}

void MissedSaves::set_waiting(const FoundCheckpoint& save, bool is_waiting) {
  if (save.is_numbered()) is_waiting_[{save.folder, save.key}] = is_waiting;
}

}  // namespace stage
