#pragma once

#include <string>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Inspects a series, unless that has been done, and gives each entry its verdict by the scan's
// rules. Returns whether the same files would get the same verdicts on any later day, whatever is
// pinned or leased by then.
bool judge(Context& context, HoldIndex& holds, const Survey& scan, Series& series);

}  // namespace stage
