#pragma once

#include <optional>
#include <string>

#include "daemon/schedule/record.h"

namespace stage {

// Each is empty if it is left open.
struct ScheduleRequest {
  std::string way;
  std::string via;  // "slurm", or a host.
  std::optional<TimeOfDay> at;
  std::string mail;
};

// Installs the nightly sweep in the first way that the site offers, once its line has passed a dry
// run there. Then removes the one that was elsewhere, if any.
Schedule install_schedule(Context& context, const ScheduleRequest& request);

}  // namespace stage
