#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"

namespace stage {

struct LastSweep {
  Time time;
  std::string failure;  // Empty if all was well.
};

// The user's. Nothing if there has been none.
std::optional<LastSweep> read_last_sweep(Context& context);
void record_sweep(Context& context, const std::string& failure);

// That the last sweep failed, or that something is tracked and a sweep is overdue. Else empty.
std::string concern_about_sweeps(Context& context);
void warn_of_last_sweep(Context& context);

}  // namespace stage
