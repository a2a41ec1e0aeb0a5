#include "core/commands/track.h"

#include <list>

#include "core/base/escape.h"
#include "core/commands/project_names.h"
#include "core/lifecycle/base_models.h"
#include "core/lifecycle/settled.h"
#include "core/lifecycle/verdicts.h"
#include "core/locations/location.h"
#include "core/records/cluster.h"
#include "core/records/history.h"
#include "core/removal/trash.h"
#include "core/runs/renames.h"
#include "io/base/path.h"

namespace stage {
namespace {

const Tier& tier_to_track_in(Context& context, const ResolvedLocation& place) {
  const Tier* tier = context.tier_of(place.path);
  if (tier == nullptr) {
    throw Error(Failure::kUsage, "cannot track " + place.path + ", since it is in no tier",
                "track a folder in a tier (see `stage config`), or add a tier for it to the "
                "setting 'tiers'");
  }
  if (tier->is_ram()) {
    throw Error(Failure::kUsage, place.path + " is in one node's memory, which no sweep can reach",
                "save the run to scratch, and track it there");
  }
  access_rule_in(context, place.path);  // Throws unless the tier is there.
  for (const std::string& name : split_path(relative_to(place.path, context.root_of(*tier)))) {
    if (is_own_name(name))
      throw Error(Failure::kUsage, place.path + " holds stage's own files",
                  "track a run, or a folder of runs");
  }
  if (place.status && !place.is_folder()) {
    throw Error(Failure::kUsage, place.path + " is not a folder", "track the folder that holds it");
  }
  return *tier;
}

void warn_of_surprises(const Scope& scope, const Tracked& tracked, const Tier& tier) {
  Context& context = scope.context;
  if (!context.disk.status_of(tracked.path))
    context.reporter.note(tracked.path +
                          " does not exist yet; that is fine if your job will create it");
  if (tracked.rules.may_drop() && !tier.auto_remove) {
    context.reporter.warn("the rules will remove nothing until the setting 'tiers." + tier.name +
                          ".auto_remove' is true");
  }
  if (tier.purge_after && scope.rescue_targets(tracked.path, Threat::kPurge).empty()) {
    context.reporter.warn(
        "there is no tier to copy this folder to before the purge; set $WORK or the setting "
        "'tiers." +
        tier.name + ".rescue_to', then track it again");
  }
  if (tier.is_purge_assumed) context.reporter.note(describe_assumed_purge(tier));
  const std::string state = context.caller.variable("XDG_STATE_HOME");
  if (state.starts_with('/') && state != context.caller.variable("HOME") + "/.local/state") {
    context.reporter.note("a sweep from cron needs XDG_STATE_HOME=" + shell_quote(state) +
                          " to find this folder; `stage schedule install` sets it for you");
  }
}

// Base models are pinned at once, because teammates' pulls could evict them before the first sweep.
void pin_base_models(const Scope& scope, const Tracked& tracked) {
  Context& context = scope.context;
  const Problem warn = context.warn_of_errors();
  HoldIndex holds(context);
  CopyIndex copies(context);
  Survey survey(scope, tracked, copies, {Remember::kAll}, warn);
  BaseModels base_models(scope, holds, {});
  for (Series& series : survey.series()) {
    go_on_after(
        [&] {
          judge(context, holds, survey, series);
          base_models.add(series);
        },
        warn);
  }
  base_models.add_final_adapters(survey);
  base_models.keep_all();
  survey.warn_of_linked_runs();
  History(context).perform(base_models.plan());
}

// A run below the newly tracked `path` that is known to belong to another project stays in that
// one.
void keep_runs_in_their_projects(Context& context, const std::string& path) {
  const std::vector<Tracked> all = read_tracked_near(context, path);
  for (const RunRecord& record : read_run_records(context, context.warn_of_errors(), path)) {
    const std::string& run = record.run.path;
    const Tracked* holder = tracked_holding(all, run);
    if (record.project && run != path && holder != nullptr && holder->path == path &&
        !is_same_project(context, holder->shell_settings, *record.project))
      keep_in_project(context, run, *record.project);
  }
}

}  // namespace

Tracked track(Context& context, const TrackRequest& request) {
  if (request.rules.may_drop() || request.share)
    refuse_project_name(context, request.path, "prune or share");
  const ResolvedLocation place = locate_name_or_path(context, request.path);
  const Tier& tier = tier_to_track_in(context, place);
  adopt_storage(context);
  Tracked tracked{place.path,     request.rules,        request.best,
                  request.share,  context.caller.now(), shell_settings_of(context, place.path),
                  request.packing};
  follow_renames_around(context, place.path);
  write_tracked(context, tracked);
  keep_runs_in_their_projects(context, place.path);
  context.update_records("prepare to follow renames of " + place.path,
                         [&] { Anchors(context).add(place.path); });
  context.update_records("prepare the trash", [&] { Trash(context, place.path).prepare(); });

  const std::vector<Tracked> all = read_tracked_near(context, place.path, context.warn_of_errors());
  const Scope scope(context, {}, all);
  warn_of_surprises(scope, tracked, tier);
  context.update_records("pin the base models of its adapters",
                         [&] { pin_base_models(scope, tracked); });
  return tracked;
}

void join_project(Context& context, const std::string& run, bool is_watched) {
  context.update_records("remember the project of " + run, [&] {
    const ShellSettings project = shell_settings_of(context, run);
    keep_in_project(context, run, project);
    change_run_record(context, run, [&](RunRecord& record) {
      if (!record.project || !is_same_project(context, *record.project, project))
        record.project = project;
      if (is_watched) record.seen.is_watched = true;
    });
  });
}

std::string untrack(Context& context, const std::string& path) {
  refuse_project_name(context, path, "untrack");
  // The path is also tried as it was typed, since part of it may have become a link after it was
  // tracked.
  const ResolvedLocation place = locate_name_or_path(context, path);
  follow_renames_at(context, place.path);
  for (const std::string& candidate : {place.path, context.caller.absolute(path)}) {
    if (!remove_tracked(context, candidate)) continue;
    SettledCache::forget(context, candidate);
    return candidate;
  }
  const std::vector<Tracked> all = read_tracked_near(context, place.path);
  if (const Tracked* above = tracked_holding(all, place.path)) {
    throw Error(
        Failure::kUsage, place.path + " is tracked only as part of " + above->path,
        "to keep all of it, track it with no rules: stage track " + shell_quote(place.path));
  }
  throw Error(Failure::kNotFound, place.path + " is not tracked",
              "see the tracked folders with: stage status");
}

}  // namespace stage
