#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "policies/checkpoints.h"
#include "policies/purge.h"

// What a sweep copies from a purged tier before the purge takes it.
namespace stage {

// A checkpoint that the rules keep, that is due for a rescue, and that has no lasting copy.
struct RescueFacts {
  CheckpointState state = CheckpointState::kUnknown;
  bool lacks_only_state = false;  // Its weights are whole, and someone has deleted the rest.
  bool is_mine = true;
  bool is_past_deadline = false;  // The purge may already have taken some of it.
  bool has_complete_sibling = false;
};

enum class RescueChoice : std::uint8_t {
  kRescue,
  kOnlyIfPinned,            // Otherwise it is left to the purge.
  kOnlyIfPinnedOrElseWarn,  // The same, and the user should hear of that.
};

RescueChoice choose_rescue(const RescueFacts& checkpoint);

// The part of a save's name before its first digit, which all the saves of one trainer share.
std::string_view stem_of_save(std::string_view name);

// Whether `file` is what the purge has left of a save, once no layout can recognize that any more.
// `stem` is the folder of a known run joined with the stem of its saves.
bool is_remains_of_save(std::string_view file, Time purge_clock, std::string_view stem,
                        std::chrono::seconds purge_after, Time now);

}  // namespace stage
