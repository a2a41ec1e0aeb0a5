#include "daemon/schedule/schedule.h"
#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/text.h"

namespace stage {
namespace {

Json to_json(const Schedule& schedule) {
  return {{"installed", true},
          {"with", schedule.way},
          {"node", text_or_null(schedule.node)},
          {"via", text_or_null(schedule.via)},
          {"at", schedule.at.text()},
          {"mail", text_or_null(schedule.mail)},
          {"command", schedule.command}};
}

std::string state_of(const ScheduleStatus& status) {
  if (status.state == EntryState::kUnknown) return "unknown";
  if (status.state == EntryState::kActive) return "active";
  return status.state == EntryState::kDisabled ? "disabled" : "missing";
}

std::string via_of(const Invocation& invocation) {
  return invocation.arguments.value("--via").value_or("");
}

void install(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<std::string> at = arguments.value("--at");
  const Schedule schedule = install_schedule(
      invocation.context, {.backend = arguments.value("--with").value_or(""),
                           .via = via_of(invocation),
                           .at = at ? std::optional(TimeOfDay::parse(*at)) : std::nullopt,
                           .mail = arguments.value("--mail").value_or("")});
  const bool dry_run = invocation.context.dry_run;
  if (invocation.wants_json()) {
    Json json = to_json(schedule);
    json["installed"] = !dry_run;
    json["dry_run"] = dry_run;
    return print_json(invocation.out, json);
  }
  invocation.out.write(printable(std::string(dry_run ? "would sweep" : "will sweep") +
                                 " every day at " + schedule.at.text() + ", from " +
                                 describe_place(schedule)) +
                       "\n");
  if (dry_run) invocation.out.write(printable(schedule.command) + "\n");
}

void show_as_json(Output& out, const std::optional<ScheduleStatus>& status,
                  const std::optional<SweepOutcome>& sweep) {
  Json json = status ? to_json(status->schedule) : Json{{"installed", false}};
  if (status) json["state"] = state_of(*status);
  json["next_run"] = status && status->next_run ? Json(time_text(*status->next_run)) : Json();
  json["last_run"] = !sweep ? Json()
                            : Json{{"time", time_text(sweep->start)},
                                   {"ok", sweep->exit_code == 0},
                                   {"exit_code", sweep->exit_code},
                                   {"rounds", sweep->rounds},
                                   {"messages", sweep->messages}};
  print_json(out, json);
}

std::string describe(const SweepOutcome& sweep) {
  return time_text(sweep.start) +
         (sweep.exit_code == 0 ? ", ok" : ", failed with exit " + std::to_string(sweep.exit_code)) +
         (sweep.rounds > 1 ? ", in " + count_of(sweep.rounds, "round") : "");
}

void show(const Invocation& invocation) {
  const auto status = schedule_status(invocation.context, via_of(invocation));
  const std::optional<SweepOutcome> sweep = read_sweep_outcome(invocation.context);
  if (invocation.wants_json()) return show_as_json(invocation.out, status, sweep);
  if (!status) return invocation.out.write("no schedule is installed\n");
  const Schedule& schedule = status->schedule;
  Rows rows{
      {"where", describe_place(schedule) + (schedule.via.empty() ? "" : ", via " + schedule.via)},
      {"state", state_of(*status)},
      {"at", schedule.at.text()}};
  if (!schedule.mail.empty()) rows.push_back({"mail", schedule.mail});
  rows.push_back({"command", schedule.command});
  if (status->next_run) rows.push_back({"next run", time_text(*status->next_run)});
  rows.push_back({"last run", sweep ? describe(*sweep) : "none yet"});
  for (const std::string& line : split(sweep ? sweep->messages : "", "\n")) {
    rows.push_back({"", line});
  }
  print_labelled(invocation.out, rows);
}

void remove(const Invocation& invocation) {
  const std::optional<Schedule> schedule = remove_schedule(invocation.context, via_of(invocation));
  const bool dry_run = invocation.context.dry_run;
  if (invocation.wants_json()) {
    print_json(invocation.out,
               {{"removed", schedule ? Json(schedule->place()) : Json()}, {"dry_run", dry_run}});
  } else if (schedule) {
    invocation.out.write((dry_run ? "would remove" : "removed") +
                         (" the nightly sweep from " + printable(describe_place(*schedule))) +
                         "\n");
  } else {
    invocation.out.write("no schedule is installed\n");
  }
}

void run_schedule(const Invocation& invocation) {
  const std::string action = lower_case(invocation.arguments.value("ACTION").value_or("show"));
  if (action == "install") return install(invocation);
  if (action != "show" && action != "remove") {
    throw Error(Failure::kUsage, "a schedule has no action " + quote(action),
                suggest(action, {"install", "show", "remove"}));
  }
  for (const std::string flag : {"--at", "--mail", "--with"}) {
    if (!invocation.arguments.has(flag)) continue;
    throw Error(Failure::kUsage, flag + " is for installing", "run: stage schedule install");
  }
  action == "show" ? show(invocation) : remove(invocation);
}

}  // namespace

Command schedule_command() {
  return {
      .name = "schedule",
      .summary = "Install, show or remove the nightly sweep",
      .about =
          "Has 'stage sweep' run every night, from cron or as a Slurm job, whichever the site "
          "offers.",
      .example = "stage schedule install --at 02:30 --mail ann@example.org",
      .options = {{"ACTION", Option::kValue, "install|show|remove", "What to do (default: show)"},
                  {"--at", Option::kValue, "HH:MM", "The time of day (default: soon after 04:00)"},
                  {"--mail", Option::kValue, "ADDRESS",
                   "Send mail to this address when a sweep fails"},
                  {"--with", Option::kValue, join_list(backend_names(), "|"),
                   "What runs the sweep (default: the first of these that the site offers)"},
                  dry_run_option()},
      .run = run_schedule,
      .via = Command::Via::kItsOwn};
}

}  // namespace stage
