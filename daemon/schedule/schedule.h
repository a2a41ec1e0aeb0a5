#pragma once

#include <optional>
#include <string>

#include "daemon/schedule/backend.h"
#include "daemon/schedule/record.h"

// Installing, finding and removing the nightly sweep. All three work from any node that has the
// user's home. Where a function takes `via`, that is a host to try first, or is empty.
namespace stage {

// The flags of `stage schedule install`. A field is empty if its flag was not given.
struct ScheduleRequest {
  std::string backend;
  std::string via;  // "slurm", or a host.
  std::optional<TimeOfDay> at;
  std::string mail;
};

// A schedule that is on record, and what its backend says about it now.
struct ScheduleStatus {
  Schedule schedule;
  EntryState state = EntryState::kUnknown;  // It stays unknown if the node is out of reach.
  std::optional<Time> next_run;
};

// Installs the nightly sweep with the first backend that the site offers, once the sweep's line has
// passed a dry run there. Then removes the earlier schedule, if that was somewhere else.
Schedule install_schedule(Context& context, const ScheduleRequest& request);

// Returns nothing if no schedule is installed. Warns of anything that keeps the sweep from running.
std::optional<ScheduleStatus> schedule_status(Context& context, const std::string& via);

// Returns the schedule that was removed, or that would be if this is a dry run.
std::optional<Schedule> remove_schedule(Context& context, const std::string& via);

// Says where the schedule's entry is, such as "cron on login01" or "scrontab".
std::string describe_place(const Schedule& schedule);

}  // namespace stage
