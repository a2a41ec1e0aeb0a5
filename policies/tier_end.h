#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "policies/purge.h"

// What follows from the date on which a site deletes a whole tier.
namespace stage {

using TierEnd = std::optional<std::chrono::sys_seconds>;

// Whether the tier's data is due for a rescue, so that a copy there no longer counts as lasting. A
// date that has passed stays near, since the site may delete the tier at any moment.
bool is_end_near(TierEnd ends, std::chrono::seconds rescue_before, Time now);

// The time until the purge or the tier's end, whichever comes first.
std::optional<std::chrono::seconds> time_until_loss(std::optional<std::chrono::seconds> until_purge,
                                                    TierEnd ends, Time now);

// What a rescue saves data from.
enum class Threat : std::uint8_t { kPurge, kTierEnd };

// A tier that `rescue_to` names.
struct TargetFacts {
  bool is_purged = false;
  bool ends = false;
  bool is_end_near = false;
};

enum class TargetUse : std::uint8_t { kYes, kIfNoOther, kNo };

TargetUse judge_target(const TargetFacts& target, Threat threat);

}  // namespace stage
