#pragma once

#include "core/doctor/checkup.h"

namespace stage {

// For `stage doctor`: checks the schedule, the backends that this node offers, and the last sweep.
// It contacts no other host.
void examine_sweeps(DoctorReport& checkup);

}  // namespace stage
