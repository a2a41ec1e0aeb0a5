#pragma once

#include <string>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Returns what keeps every rule from dropping `entry`, such as a pin, or the empty string.
std::string hold_on(Context& context, HoldIndex& holds, const SeriesEntry& entry);

// Inspects a series, unless that has been done, and gives each entry its verdict by the scan's
// rules. Returns whether the same files would get the same verdicts on any later day, unless one
// of the holds on them has ended by then.
bool judge(Context& context, HoldIndex& holds, const Survey& scan, Series& series);

}  // namespace stage
