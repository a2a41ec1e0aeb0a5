#include "policies/tier_end.h"

#include <algorithm>

namespace stage {

bool is_end_near(TierEnd ends, std::chrono::seconds rescue_before, Time now) {
  return ends && *ends - rescue_before <= now;
}

std::optional<std::chrono::seconds> time_until_loss(std::optional<std::chrono::seconds> until_purge,
                                                    TierEnd ends, Time now) {
  if (!ends) return until_purge;
  const std::chrono::seconds until_end = *ends - std::chrono::floor<std::chrono::seconds>(now);
  return std::min(until_end, until_purge.value_or(until_end));
}

TargetUse judge_target(const TargetFacts& target, Threat threat) {
  if (target.is_purged || (target.ends && threat == Threat::kTierEnd)) return TargetUse::kNo;
  // A wrong date in the project's file must not leave anything to the purge.
  return target.is_end_near ? TargetUse::kIfNoOther : TargetUse::kYes;
}

}  // namespace stage
