#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"

namespace stage {

// When the user's last sweep ran, and how it ended.
struct LastSweep {
  Time time;
  std::string failure;  // Empty if all was well.
};

// Returns nothing if there has been no sweep.
std::optional<LastSweep> read_last_sweep(Context& context);
void record_sweep(Context& context, const std::string& failure);

// A message if the last sweep failed, or if something is tracked and a sweep is overdue; else
// empty.
std::string concern_about_sweeps(Context& context);
void warn_of_last_sweep(Context& context);

}  // namespace stage
