#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "daemon/schedule/time_of_day.h"

namespace stage {

// The section of the user's state that holds all of the following.
inline constexpr const char* kScheduleSection = "schedule";

struct Schedule {
  std::string way;
  std::string node;  // Empty if the way is the same from every node.
  std::string via;   // How the node was reached, if not by being on it.
  TimeOfDay at;
  std::string mail;
  std::string command;  // A line of sh.
  Time since;

  // "cron@login01", "scrontab". A place has one entry at most.
  std::string place() const { return node.empty() ? way : way + "@" + node; }
};

std::optional<Schedule> read_schedule(Context& context);
void write_schedule(Context& context, const Schedule& schedule);
void forget_schedule(Context& context);

// A retired schedule was removed while its node was out of reach. Its entry, when it next fires,
// removes itself.
std::optional<Schedule> read_retired(Context& context, const std::string& place);
void retire(Context& context, const Schedule& schedule);
void forget_retired(Context& context, const std::string& place);

// The last time that a schedule fired.
struct Night {
  Time start;
  int exit_code = 0;
  unsigned rounds = 0;   // More than one if it met the limit on CPU time.
  std::string messages;  // Of the last round.
};

std::optional<Night> read_last_night(Context& context);
void write_last_night(Context& context, const Night& night);

}  // namespace stage
