#pragma once

#include "core/doctor/checkup.h"

namespace stage {

// The ways to schedule that this node offers, the schedule, and the last sweep. Asks no other host.
void examine_sweeps(Checkup& checkup);

}  // namespace stage
