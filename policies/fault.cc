#include "policies/fault.h"

#include <algorithm>

namespace stage {

CheckpointState state_with(std::span<const Fault> faults, bool was_finished) {
  if (faults.empty()) return CheckpointState::kComplete;
  if (std::ranges::none_of(faults, &Fault::shows_breakage)) return CheckpointState::kUnknown;
  return was_finished ? CheckpointState::kDamaged : CheckpointState::kWriting;
}

std::string describe_faults(std::span<const Fault> faults) {
  if (faults.empty()) return {};
  const auto broken = std::ranges::find_if(faults, &Fault::shows_breakage);
  const Fault& first = broken != faults.end() ? *broken : faults.front();
  return first.shown.empty() ? first.what : first.shown + " " + first.what;
}

bool spares_weights(std::span<const Fault> faults) {
  return std::ranges::all_of(faults, [](const Fault& fault) {
    return fault.kind == FaultKind::kNewerThanRest ||
           (fault.role != FileRole::kWeights && fault.kind != FaultKind::kUnfinished);
  });
}

bool lacks_only_state(std::span<const Fault> faults) {
  const auto is_of_state = [](const Fault& fault) { return fault.role != FileRole::kWeights; };
  // A merely unusual file depends on the neighbors, so it must not turn a keep into a drop.
  return std::ranges::any_of(faults, is_of_state) &&
         std::ranges::all_of(faults, [&](const Fault& fault) {
           return fault.kind == FaultKind::kUnusual ||
                  (fault.kind == FaultKind::kMissing && is_of_state(fault));
         });
}

}  // namespace stage
