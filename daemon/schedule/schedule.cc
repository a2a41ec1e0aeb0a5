#include "daemon/schedule/schedule.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "core/base/escape.h"
#include "core/base/exit_code.h"
#include "core/base/text.h"
#include "core/records/cluster.h"
#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "core/remotes/ssh.h"
#include "core/runs/tracked.h"
#include "core/via/via.h"
#include "daemon/schedule/sweep_line.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kTrialTimeLimit{60};
constexpr unsigned kDefaultHour = 4;  // No change to or from summer time touches this hour.
constexpr std::chrono::days kMissedAfter{2};

// The host that --via names. It is empty for "slurm", which is reached from this node.
std::string host_of(const std::string& via) { return is_via_slurm(via) ? "" : via; }

// Like read_schedule(), but only warns of a damaged record, so that the record can be replaced.
std::optional<Schedule> read_schedule_unless_damaged(Context& context) {
  try {
    return read_schedule(context);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged) throw;
    context.reporter.warn(error.what());
    return std::nullopt;
  }
}

// Opens a shell on the node that has the schedule's entry. A host's name may stand for several
// nodes, each with a crontab of its own. So each route is checked by asking the node for its name,
// and that name is itself the last route to try.
std::unique_ptr<HostShell> open_shell_for(Context& context, const Schedule& schedule,
                                          const std::string& via) {
  std::vector<std::string> routes;
  const auto add = [&](const std::string& route) {
    if (std::ranges::count(routes, route) == 0) routes.push_back(route);
  };
  for (const std::string& host : {host_of(via), host_of(schedule.via)}) {
    if (!host.empty()) add(host);
  }
  add(schedule.node == host_name() ? "" : schedule.node);
  std::vector<std::string> reasons;
  for (const std::string& route : routes) {
    try {
      auto shell = std::make_unique<HostShell>(context, route);
      if (schedule.node.empty() || shell->name() == schedule.node) return shell;
      reasons.push_back(route + " led to " + shell->name());
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped) throw;
      reasons.emplace_back(error.what());
    }
  }
  throw Error(Failure::kIo, join_list(reasons, "; "));
}

// Removes the schedule's entry. If that fails, retires the schedule and warns.
void remove_entry(Context& context, const Schedule& schedule, const std::string& via) {
  go_on_after(
      [&] {
        // If there is no entry, it may be on another node that has the same name.
        if (!find_backend(schedule.way).remove(*open_shell_for(context, schedule, via)))
          retire(context, schedule);
      },
      [&](const Error& error) {
        retire(context, schedule);
        context.reporter.warn("could not remove the entry in " + describe_place(schedule) + " (" +
                              error.what() +
                              "); it will not sweep again, and removes itself at its next start");
      });
}

// Removes an entry from one node's own table, for the case that its record has been lost.
std::optional<Schedule> remove_unrecorded(Context& context, const std::string& via) {
  HostShell shell(context, host_of(via));
  std::optional<Schedule> removed;
  for (const ScheduleBackend& backend : all_backends()) {
    if (!backend.is_per_node) continue;
    const auto remove = [&] {
      if (context.dry_run ? backend.state(shell) != EntryState::kMissing : backend.remove(shell))
        removed = Schedule{.way = backend.name, .node = shell.name(), .via = via};
    };
    go_on_after(remove, [&](const Error& error) { context.reporter.detail(error.what()); });
  }
  return removed;
}

void warn_if_not_running(Context& context, const ScheduleStatus& status) {
  const std::string place = describe_place(status.schedule);
  if (status.state == EntryState::kMissing || status.state == EntryState::kDisabled) {
    return context.reporter.warn("no sweep will run: its entry in " + place + " is " +
                                 (status.state == EntryState::kMissing ? "gone" : "disabled") +
                                 "; run: stage schedule install");
  }
  const std::optional<SweepOutcome> sweep = read_sweep_outcome(context);
  const Time last = std::max(status.schedule.since, sweep ? sweep->start : Time());
  if (last < context.caller.now() - kMissedAfter) {
    context.reporter.warn(place + " has started no sweep since " + date_of(last) +
                          "; check that it is running, then run: stage schedule install");
  }
}

void check_mail(const std::string& mail) {
  if (mail.empty() || (is_word(mail, "@._+-,") && is_word(mail.substr(0, 1), ""))) return;
  throw Error(Failure::kUsage, "--mail cannot be " + quote(mail),
              "give an address, or several with commas and no spaces between them");
}

std::vector<ScheduleBackend> backends_to_try(const Context& context,
                                             const ScheduleRequest& request) {
  const bool is_job = is_via_slurm(request.via);
  if (!request.backend.empty()) {
    const ScheduleBackend backend = find_backend(request.backend, "--with");
    if (!is_job || !backend.is_per_node) return {backend};
    throw Error(Failure::kUsage, "--with " + backend.name + " does not go through Slurm",
                "leave out --via slurm");
  }
  std::vector<ScheduleBackend> backends;
  for (const std::string& name : context.settings.schedule_with)
    backends.push_back(find_backend(name, "schedule_with"));
  // Inside a job, the node's own cron is of no use: the node soon belongs to someone else.
  const bool needs_a_node = !host_of(request.via).empty();
  const bool needs_slurm = is_job || (!needs_a_node && context.caller.job());
  const auto is_ruled_out = [&](const ScheduleBackend& backend) {
    return backend.is_per_node ? needs_slurm : needs_a_node;
  };
  if (std::ranges::all_of(backends, is_ruled_out)) backends = all_backends();
  std::erase_if(backends, is_ruled_out);
  return backends;
}

ScheduleBackend first_offered(HostShell& shell, const std::vector<ScheduleBackend>& backends) {
  std::vector<std::string> reasons;
  for (const ScheduleBackend& backend : backends) {
    try {
      backend.state(shell);
      for (const std::string& reason : reasons) shell.context.reporter.note(reason);
      return backend;
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || backends.size() == 1) throw;
      reasons.push_back("cannot use " + backend.name + ": " + error.what());
    }
  }
  throw Error(Failure::kIo,
              "found no way to schedule the sweep on " + shell.name() + ", so nothing was changed",
              "name a host that has cron with --via HOST; --verbose shows what was tried")
      .with_detail(join_list(reasons, "; "));
}

// A host that does not see the user's state would find nothing tracked, and succeed every night.
void check_state_is_shared(HostShell& shell) {
  const Folder folder = UserState(shell.context, kScheduleSection).make();
  const std::string name = "probe-" + unique_suffix();
  folder.create_file(name, 0600).close();
  const std::string cluster = folder_of_cluster(this_cluster(shell.context).number);
  const std::string path =
      join(join(state_home(shell.context), join("stage", cluster)), join(kScheduleSection, name));
  const bool is_shared = shell.run("test -r " + shell_quote(path)).succeeded();
  folder.remove_file(name);
  if (is_shared) return;
  throw Error(Failure::kUsage,
              shell.name() + " does not see " + parent_of(folder.path()) +
                  ", where stage lists your tracked paths",
              "install the schedule from that host, or set $XDG_STATE_HOME to a folder that both "
              "hosts see");
}

// Runs the sweep's line as a dry run in an empty environment, and throws if it does not work.
void try_sweep_line(HostShell& shell, const std::string& line) {
  const ChildResult trial = shell.run(
      "cd / && " + shell_line({"/usr/bin/env", "-i", "/bin/sh", "-c", line + " --dry-run"}) +
          " >/dev/null",
      {}, kTrialTimeLimit);
  const std::string said = replace_all(join_list(split(trial.err, "\n"), "; "), "stage: ", "");
  if (!said.empty()) shell.context.reporter.warn("the trial sweep said: " + said);
  const Failure failure = failure_of(trial.exit_code);
  // These two failures mean that the line works, and that the data is in trouble.
  if (trial.exit_code == 0 || failure == Failure::kDamaged || failure == Failure::kNoRoom) return;
  throw Error(Failure::kIo,
              "the trial sweep on " + shell.name() + " exited with " +
                  std::to_string(trial.exit_code) + ", so nothing was installed",
              "fix the cause, then install again; --verbose shows the command that was tried")
      .with_detail("the command was: " + line);
}

void warn_of_paths_that_expire(Context& context, const std::string& program) {
  for (const std::string& path : {program, context.settings.named_file, state_home(context)}) {
    const Tier* tier = path.empty() ? nullptr : context.tier_of(path);
    if (tier == nullptr || (!tier->purge_after && !tier->is_per_node())) continue;
    context.reporter.warn(
        "the schedule needs " + path + ", which will not last on " + tier->name +
        "; move it to a tier that is not purged, then install the schedule again");
  }
}

}  // namespace

Schedule install_schedule(Context& context, const ScheduleRequest& request) {
  check_mail(request.mail);
  const std::vector<ScheduleBackend> backends = backends_to_try(context, request);
  adopt_storage(context);
  const std::optional<Schedule> earlier = read_schedule_unless_damaged(context);
  HostShell shell(context, host_of(request.via));
  const ScheduleBackend backend = first_offered(shell, backends);
  const std::string program = shell.program();
  // The minute differs by user, so that a site's sweeps do not all start at once.
  Schedule schedule{.way = backend.name,
                    .node = backend.is_per_node ? shell.name() : "",
                    .via = host_of(request.via),
                    .at = request.at.value_or(TimeOfDay{kDefaultHour, context.caller.user.id % 60}),
                    .mail = request.mail,
                    .since = context.caller.now()};
  schedule.command = sweep_line(context, program, schedule.place());
  if (!schedule.via.empty() && !context.dry_run) check_state_is_shared(shell);
  try_sweep_line(shell, schedule.command);
  warn_of_paths_that_expire(context, program);
  if (read_tracked(context).empty())
    context.reporter.note("nothing is tracked yet; see: stage track --help");
  if (context.dry_run) return schedule;

  // In this order, a crash leaves two schedules rather than none.
  backend.install(shell, schedule);
  forget_retired(context, schedule.place());
  write_schedule(context, schedule);
  if (earlier && earlier->place() != schedule.place()) {
    context.reporter.note("this replaces the schedule in " + describe_place(*earlier));
    remove_entry(context, *earlier, "");
  }
  return schedule;
}

std::optional<ScheduleStatus> schedule_status(Context& context, const std::string& via) {
  const std::optional<Schedule> schedule = read_schedule(context);
  if (!schedule) return std::nullopt;
  ScheduleStatus status{*schedule};
  const auto ask_backend = [&] {
    const std::unique_ptr<HostShell> shell = open_shell_for(context, *schedule, via);
    status.state = find_backend(schedule->way).state(*shell);
    if (status.state == EntryState::kActive)
      status.next_run = schedule->at.next_after(context.caller.now(), shell->utc_offset());
  };
  go_on_after(ask_backend, [&](const Error& error) {
    context.reporter.warn("cannot look at " + describe_place(*schedule) + ": " + error.what());
  });
  warn_if_not_running(context, status);
  return status;
}

std::optional<Schedule> remove_schedule(Context& context, const std::string& via) {
  std::optional<Schedule> schedule = read_schedule_unless_damaged(context);
  if (!schedule) {
    schedule = remove_unrecorded(context, via);
  } else if (!context.dry_run) {
    remove_entry(context, *schedule, via);
  }
  if (!context.dry_run) forget_schedule(context);
  return schedule;
}

std::string describe_place(const Schedule& schedule) {
  if (schedule.way == job_backend().name) return "a job that resubmits itself";
  return schedule.node.empty() ? schedule.way : schedule.way + " on " + schedule.node;
}

}  // namespace stage
