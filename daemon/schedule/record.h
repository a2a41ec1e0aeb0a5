#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "daemon/schedule/time_of_day.h"

namespace stage {

// The section of the user's state that holds the records of this file, and the job's script.
inline constexpr const char* kScheduleSection = "schedule";

// The nightly sweep as it was installed.
struct Schedule {
  std::string way;   // The name of its ScheduleBackend.
  std::string node;  // The node that has the entry. It is empty if Slurm keeps the entry.
  std::string via;   // The host through which that node was reached. Empty if it was this node.
  TimeOfDay at;
  std::string mail;
  std::string command;  // The line of sh that sweeps.
  Time since;           // When it was installed.

  // Where the entry is, such as "cron@login01" or "scrontab". A place has one entry at most.
  std::string place() const { return node.empty() ? way : way + "@" + node; }
};

std::optional<Schedule> read_schedule(Context& context);
void write_schedule(Context& context, const Schedule& schedule);
void forget_schedule(Context& context);

// A schedule is retired if the user removed it while its node was out of reach. When its entry next
// fires, the entry removes itself.
std::optional<Schedule> read_retired(Context& context, const std::string& place);
void retire(Context& context, const Schedule& schedule);
void forget_retired(Context& context, const std::string& place);

// The result of the latest sweep that a schedule started.
struct SweepOutcome {
  Time start;
  int exit_code = 0;
  unsigned rounds = 0;   // The number of processes. It takes several at a limit on CPU time.
  std::string messages;  // The standard error of the last process.
};

std::optional<SweepOutcome> read_sweep_outcome(Context& context);
void write_sweep_outcome(Context& context, const SweepOutcome& sweep);

}  // namespace stage
