#include "core/commands/track.h"

#include <algorithm>

#include "cli/rules.h"
#include "core/locations/location.h"

namespace stage {
namespace {

void run_track(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  // track() itself warns of a record that cannot be read.
  const std::vector<Tracked> before = read_tracked_near(
      invocation.context, locate_name_or_path(invocation.context, arguments.required("PATH")).path);
  const Tracked tracked = track(invocation.context, {.path = arguments.required("PATH"),
                                                     .rules = rules_from(arguments),
                                                     .best = best_rule_from(arguments),
                                                     .share = arguments.has("--share"),
                                                     .packing = arguments.packing()});
  const auto earlier = std::ranges::find(before, tracked.path, &Tracked::path);
  if (earlier != before.end() && describe_rules(*earlier) != describe_rules(tracked))
    invocation.context.reporter.note("these rules replace the earlier ones, which were: " +
                                     describe_rules(*earlier));
  const bool dry_run = invocation.context.dry_run;
  print_result(invocation, to_json(tracked),
               (dry_run ? "track " : "tracking ") + tracked.path + ": " + describe_rules(tracked));
  if (tracked.rules.may_drop() && !dry_run && !invocation.wants_json())
    invocation.context.reporter.note("to see what the next sweep will drop: stage sweep --dry-run");
}

void run_untrack(const Invocation& invocation) {
  const std::string path = untrack(invocation.context, invocation.arguments.required("PATH"));
  print_result(invocation, {{"path", path}},
               (invocation.context.dry_run ? "untrack " : "untracked ") + path);
}

}  // namespace

Command track_command() {
  std::vector<Option> options = rule_options();
  options.insert(options.begin(),
                 {"PATH", Option::kRequired, "", "A run, a folder of runs, or other data"});
  options.insert(options.end(), {{"--share", Option::kSwitch, "",
                                  "Let the project's group read the copies that the sweep rescues"},
                                 compress_option("what is rescued"),
                                 dry_run_option()});
  return {
      "track",
      "Set which checkpoints of your runs are kept and rescued",
      "Each sweep then keeps the checkpoints that any --keep rule names, and moves the others to "
      "the trash. It also keeps what is pinned or in use, and the one that the trainer calls its "
      "best. Without a rule, all are kept. What is kept is copied to $WORK before the purge.",
      "stage track \"$SCRATCH/runs\" --keep-last 3 --keep-best 1 --share",
      with_reading_options(options),
      run_track};
}

Command untrack_command() {
  return {"untrack",
          "Stop applying rules to a path; nothing is deleted",
          "The sweep no longer prunes the path or rescues it from the purge. The copies that it "
          "has made stay.",
          "stage untrack \"$SCRATCH/runs\"",
          with_reading_options(
              {{"PATH", Option::kRequired, "", "The path that you gave to 'stage track'"},
               dry_run_option()}),
          run_untrack};
}

}  // namespace stage
