#include "daemon/schedule/installed.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "core/base/text.h"
#include "core/records/plan.h"
#include "core/slurm/slurm.h"
#include "core/via/host.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::chrono::days kMissedAfter{2};

// A host's name may stand for several nodes, each with a crontab of its own. So the node is asked
// who it is, and is tried under that name last.
std::unique_ptr<Node> reach(Context& context, const Schedule& schedule, const std::string& via) {
  std::vector<std::string> routes;
  for (const std::string& route : {via, schedule.via}) {
    if (!route.empty() && !is_via_slurm(route) && std::ranges::count(routes, route) == 0) {
      routes.push_back(route);
    }
  }
  const bool is_here = schedule.node.empty() || schedule.node == host_name();
  if (is_here || std::ranges::count(routes, schedule.node) == 0) {
    routes.push_back(is_here ? "" : schedule.node);
  }
  std::vector<std::string> reasons;
  for (const std::string& route : routes) {
    try {
      auto node = std::make_unique<Node>(context, host_with_shell(context.settings, route));
      if (schedule.node.empty() || node->name() == schedule.node) return node;
      reasons.push_back(route + " led to " + node->name());
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped) throw;
      reasons.emplace_back(error.what());
    }
  }
  throw Error(Failure::kIo, join_list(reasons, "; "));
}

Way way_of(const Schedule& schedule) { return find_way(schedule.way, "the schedule's record"); }

void warn_of_trouble(Context& context, const ScheduleStatus& status) {
  const std::string place = describe_place(status.schedule);
  if (status.presence && status.presence != Presence::kActive) {
    context.reporter.warn("no sweep will run: its entry in " + place + " is " +
                          (status.presence == Presence::kMissing ? "gone" : "disabled") +
                          "; run: stage schedule install");
    return;
  }
  const std::optional<Night> night = read_last_night(context);
  const Time last = std::max(status.schedule.since, night ? night->start : Time());
  if (last < context.caller.now() - kMissedAfter) {
    context.reporter.warn(place + " has started no sweep since " + date_of(last) +
                          "; check that it is running, then run: stage schedule install");
  }
}

// The record may have been lost, while an entry of this node lives on.
std::optional<Schedule> remove_unrecorded(Context& context, const std::string& via) {
  Node node(context, host_with_shell(context.settings, is_via_slurm(via) ? "" : via));
  std::optional<Schedule> removed;
  for (const Way& way : all_ways()) {
    if (!way.is_of_one_node) continue;
    go_on_after(
        [&] {
          if (context.dry_run ? way.look(node) != Presence::kMissing : way.remove(node)) {
            removed = Schedule{.way = way.name, .node = node.name(), .via = via};
          }
        },
        [&](const Error& error) { context.reporter.detail(error.what()); });
  }
  return removed;
}

}  // namespace

std::optional<ScheduleStatus> look_at_schedule(Context& context, const std::string& via) {
  const std::optional<Schedule> schedule = read_schedule(context);
  if (!schedule) return std::nullopt;
  ScheduleStatus status{*schedule};
  go_on_after(
      [&] {
        const std::unique_ptr<Node> node = reach(context, *schedule, via);
        status.presence = way_of(*schedule).look(*node);
        if (status.presence != Presence::kActive) return;
        status.next_run = schedule->at.next_after(context.caller.now(), node->ahead_of_utc());
      },
      [&](const Error& error) {
        context.reporter.warn("cannot look at " + describe_place(*schedule) + ": " + error.what());
      });
  warn_of_trouble(context, status);
  return status;
}

std::optional<Schedule> remove_schedule(Context& context, const std::string& via) {
  std::optional<Schedule> schedule = read_schedule_if_sound(context);
  if (!schedule) {
    schedule = remove_unrecorded(context, via);
  } else if (!context.dry_run) {
    take_down(context, *schedule, via);
  }
  if (!context.dry_run) forget_schedule(context);
  return schedule;
}

void take_down(Context& context, const Schedule& schedule, const std::string& via) {
  go_on_after(
      [&] {
        // Two nodes may go by one name.
        if (!way_of(schedule).remove(*reach(context, schedule, via))) retire(context, schedule);
      },
      [&](const Error& error) {
        retire(context, schedule);
        context.reporter.warn("the entry in " + describe_place(schedule) +
                              " will sweep no more, and removes itself when it next fires; it "
                              "cannot be removed now: " +
                              error.what());
      });
}

std::optional<Schedule> read_schedule_if_sound(Context& context) {
  try {
    return read_schedule(context);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged) throw;
    context.reporter.warn(error.what());
    return std::nullopt;
  }
}

std::optional<Remote> host_with_shell(const Settings& settings, const std::string& via) {
  if (via.empty()) return std::nullopt;
  Remote host = find_host(settings, via);
  if (host.shell) return host;
  throw Error(Failure::kUsage, host.name + " has no shell, and so no cron",
              "use: stage schedule install --via slurm");
}

std::string describe_place(const Schedule& schedule) {
  if (schedule.way == job_way().name) return "a job that resubmits itself";
  return schedule.node.empty() ? schedule.way : schedule.way + " on " + schedule.node;
}

}  // namespace stage
