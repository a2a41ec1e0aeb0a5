#pragma once

#include <optional>
#include <string>

#include "daemon/schedule/record.h"
#include "daemon/schedule/way.h"

namespace stage {

// Finding an installed schedule again, from any node. `via` is a host to try first, or empty.

struct ScheduleStatus {
  Schedule schedule;
  std::optional<Presence> presence;  // Unset if its node is out of reach.
  std::optional<Time> next_run;
};

// Nothing if none is installed. Warns of whatever keeps it from running.
std::optional<ScheduleStatus> look_at_schedule(Context& context, const std::string& via);

// Returns what was removed, or in a dry run would be.
std::optional<Schedule> remove_schedule(Context& context, const std::string& via);

// Removes the schedule's entry. If it cannot, retires the schedule, and warns.
void take_down(Context& context, const Schedule& schedule, const std::string& via);

// As read_schedule(), but a damaged record is only warned of, so that it can be replaced.
std::optional<Schedule> read_schedule_if_sound(Context& context);

// Nothing for the empty `via`, which is this node. Throws Failure::kUsage if it has no shell.
std::optional<Remote> host_with_shell(const Settings& settings, const std::string& via);

// "cron on login01", "scrontab".
std::string describe_place(const Schedule& schedule);

}  // namespace stage
