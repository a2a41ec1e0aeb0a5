#include "daemon/schedule/install.h"

#include <chrono>
#include <vector>

#include "core/base/escape.h"
#include "core/base/exit_code.h"
#include "core/base/text.h"
#include "core/records/cluster.h"
#include "core/records/record_file.h"
#include "core/remotes/ssh.h"
#include "core/runs/tracked.h"
#include "core/slurm/slurm.h"
#include "core/via/host.h"
#include "daemon/schedule/installed.h"
#include "daemon/schedule/line.h"
#include "daemon/schedule/way.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kTrialPatience{60};
constexpr unsigned kUsualHour = 4;  // No change to or from summer time touches it.

void check_mail(const std::string& mail) {
  if (mail.empty() || (is_word(mail, "@._+-,") && is_word(mail.substr(0, 1), ""))) return;
  throw Error(Failure::kUsage, "--mail cannot be " + quote(mail),
              "give an address, or several with commas and no spaces between them");
}

std::vector<Way> ways_to_try(const Context& context, const ScheduleRequest& request) {
  const bool is_job = is_via_slurm(request.via);
  if (!request.way.empty()) {
    const Way way = find_way(request.way, "--with");
    if (!is_job || !way.is_of_one_node) return {way};
    throw Error(Failure::kUsage, "--with " + way.name + " does not go through Slurm",
                "leave out --via slurm");
  }
  std::vector<Way> ways;
  for (const std::string& name : context.settings.schedule_with) {
    ways.push_back(find_way(name, "schedule_with"));
  }
  // A job's node is soon someone else's.
  const bool needs_a_node = !request.via.empty() && !is_job;
  const bool needs_slurm = is_job || (!needs_a_node && context.caller.job());
  const auto is_unfit = [&](const Way& way) {
    return way.is_of_one_node ? needs_slurm : needs_a_node;
  };
  std::erase_if(ways, is_unfit);
  if (ways.empty()) ways = all_ways();
  std::erase_if(ways, is_unfit);
  return ways;
}

Way first_offered(Node& node, const std::vector<Way>& ways) {
  std::vector<std::string> reasons;
  for (const Way& way : ways) {
    try {
      way.check(node);
      for (const std::string& reason : reasons) node.context.reporter.note(reason);
      return way;
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || ways.size() == 1) throw;
      reasons.push_back("no " + way.name + ": " + error.what());
    }
  }
  throw Error(Failure::kIo, "found no way to schedule: " + join_list(reasons, "; "),
              "nothing was changed; name a host that has cron with --via");
}

// Otherwise its sweep would find nothing tracked, and succeed every night.
void check_that_state_is_shared(Node& node) {
  const Folder folder = UserState(node.context, kScheduleSection).make();
  const std::string name = "probe-" + unique_suffix();
  folder.create_file(name, 0600).close();
  const std::string cluster = folder_of_cluster(this_cluster(node.context).number);
  const std::string path =
      join(join(state_home(node.context), join("stage", cluster)), join(kScheduleSection, name));
  const bool is_shared = node.run("test -r " + shell_quote(path)).succeeded();
  folder.remove_file(name);
  if (is_shared) return;
  throw Error(
      Failure::kUsage,
      node.name() + " does not see " + parent_of(folder.path()) + ", which says what you track",
      "log in there and install it, or set $XDG_STATE_HOME to a folder that both see");
}

void try_line(Node& node, const std::string& line) {
  const ChildResult trial = node.run(
      "cd / && " + shell_line({"/usr/bin/env", "-i", "/bin/sh", "-c", line + " --dry-run"}) +
          " >/dev/null",
      {}, kTrialPatience);
  const std::string said = replace_all(join_list(split(trial.err, "\n"), "; "), "stage: ", "");
  const Failure failure = failure_of(trial.exit_code);
  // With these two the line works, and it is the data that is in trouble.
  if (trial.exit_code == 0 || failure == Failure::kDamaged || failure == Failure::kNoRoom) {
    if (!said.empty()) node.context.reporter.warn("the trial run said: " + said);
    return;
  }
  throw Error(Failure::kIo,
              "the trial run on " + node.name() + " exited with " +
                  std::to_string(trial.exit_code) + ", so nothing was installed: " + said,
              "the line was: " + line);
}

void warn_of_what_will_not_last(Context& context, const std::string& program) {
  for (const std::string& path : {program, context.settings.named_file, state_home(context)}) {
    const Tier* tier = path.empty() ? nullptr : context.tier_of(path);
    if (tier != nullptr && (tier->purge_after || tier->name == "local")) {
      context.reporter.warn("the schedule needs " + path + ", which will not last on " +
                            tier->name);
    }
  }
  if (read_tracked(context).empty()) {
    context.reporter.note("nothing is tracked yet; see: stage track --help");
  }
}

}  // namespace

Schedule install_schedule(Context& context, const ScheduleRequest& request) {
  check_mail(request.mail);
  const std::vector<Way> ways = ways_to_try(context, request);
  adopt_storage(context);
  const std::optional<Schedule> earlier = read_schedule_if_sound(context);
  const std::string via = is_via_slurm(request.via) ? "" : request.via;
  Node node(context, host_with_shell(context.settings, via));
  const Way way = first_offered(node, ways);
  const std::string program = node.program();
  // The minute differs by user, so that a site's sweeps do not all start at once.
  Schedule schedule{.way = way.name,
                    .node = way.is_of_one_node ? node.name() : "",
                    .via = via,
                    .at = request.at.value_or(TimeOfDay{kUsualHour, context.caller.user.id % 60}),
                    .mail = request.mail,
                    .since = context.caller.now()};
  schedule.command = sweep_line(context, program, schedule.place());
  if (!via.empty() && !context.dry_run) check_that_state_is_shared(node);
  try_line(node, schedule.command);
  warn_of_what_will_not_last(context, program);
  if (context.dry_run) return schedule;

  // In this order, a crash leaves two sweeps rather than none.
  way.install(node, schedule);
  forget_retired(context, schedule.place());
  write_schedule(context, schedule);
  if (earlier && earlier->place() != schedule.place()) {
    context.reporter.note("this replaces the schedule in " + describe_place(*earlier));
    take_down(context, *earlier, "");
  }
  return schedule;
}

}  // namespace stage
