#pragma once

#include <string>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Inspects a series, unless that has been done, and gives each holding its verdict by the survey's
// rules. Returns whether the same files would get the same verdicts on any later day, whatever is
// pinned or leased by then.
bool judge(Context& context, Holds& holds, const Survey& survey, Series& series);

// Requires: it has been inspected.
bool is_complete(const Holding& holding);

// Why a holding must stay for a pin or a lease; or empty.
std::string hold_on(Holds& holds, const Holding& holding);

}  // namespace stage
