#pragma once

#include <optional>
#include <string>

#include "core/context.h"

namespace stage {

struct LastSweep {
  Time time;
  std::string failure;  // Empty if all was well.
};

// The user's. Nothing if there has been none.
std::optional<LastSweep> read_last_sweep(Context& context);
void record_sweep(Context& context, const std::string& failure);

// Says so if the last sweep failed, or if something is tracked and a sweep is overdue.
void warn_of_last_sweep(Context& context);

}  // namespace stage
