#include "core/lifecycle/forecast.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/lifecycle/pruning.h"
#include "core/lifecycle/rescue.h"
#include "core/lifecycle/surveys.h"
#include "core/lifecycle/verdicts.h"
#include "core/records/rename_log.h"
#include "io/base/path.h"

namespace stage {
namespace {

bool overlaps_any(const std::string& path, const std::vector<std::string>& others) {
  return std::ranges::any_of(others, [&](const std::string& other) {
    return is_within(other, path) || is_within(path, other);
  });
}

// Sums up the steps that concern `path`, or returns nothing if there are none.
std::optional<Forecast> from_steps(const Steps& steps, const std::string& path) {
  std::vector<const Step*> own;
  for (const Step& step : steps) {
    if (overlaps_any(path, step.members) || overlaps_any(path, {step.path})) own.push_back(&step);
  }
  if (own.empty()) return std::nullopt;
  const Step& first = *own.front();
  if (own.size() == 1 &&
      (is_within(path, first.path) || std::ranges::count(first.members, path) > 0))
    return Forecast{first.verb,
                    first.reason + (first.to.empty() ? "" : "; it goes to " + first.to)};
  std::vector<std::string> parts;
  parts.reserve(own.size());
  for (const Step* step : own) parts.push_back(step->verb + " " + relative_to(step->path, path));
  return Forecast{first.verb, "it will " + some_of(parts)};
}

// As from_steps(), but a rescue that cannot be made comes first.
std::optional<Forecast> from_plan(Context& context, const Steps& steps,
                                  const std::vector<Unrescued>& unrescued,
                                  const std::string& path) {
  for (const Unrescued& one : unrescued) {
    if (overlaps_any(path, {one.path}))
      return Forecast{
          "fail", describe_deadline(context, one.path, one.deadline) + ", and " + one.why.what()};
  }
  return from_steps(steps, path);
}

std::optional<Forecast> by_tier_end(const Scope& scope, const std::string& path) {
  Context& context = scope.context;
  HoldIndex holds(context);
  CopyIndex copies(context);
  SpacePlanners spaces(context, holds, copies);
  std::vector<Risk> risks;
  std::vector<Unrescued> unrescued;
  add_ending_items(scope, copies, path, context.warn_of_errors(), risks);
  const Steps steps = plan_rescues(scope, holds, copies, spaces, std::move(risks), unrescued);
  return from_plan(context, steps, unrescued, path);
}

Forecast by_rules(const Scope& whole, const Tracked& tracked, const std::string& path) {
  Context& context = whole.context;
  const Scope scope(context, {&tracked}, whole.all_tracked, whole.knows_all_tracked);
  HoldIndex holds(context);
  CopyIndex copies(context);
  SpacePlanners spaces(context, holds, copies);
  Surveys surveys(scope, holds, copies, context.warn_of_errors());
  surveys.judge_all();
  Steps steps;
  std::vector<Unrescued> unrescued;
  std::string reason = "its rules remove nothing, and no rescue is due";
  for (Survey& survey : surveys.all()) {
    for (Series& series : survey.series()) {
      const auto is_it = [&](const SeriesEntry& entry) {
        return entry.checkpoint->path == path || std::ranges::count(entry.paths, path) > 0;
      };
      const auto entry = std::ranges::find_if(series.entries, is_it);
      if (entry != series.entries.end() && !series.is_judged) judge(context, holds, survey, series);
      if (entry != series.entries.end()) reason = entry->verdict.reason;
      if (series.is_judged) append(plan_drops(context, holds, copies, spaces, series), steps);
    }
    append(
        plan_rescues(scope, holds, copies, spaces,
                     find_risks(scope, holds, copies, survey, context.warn_of_errors()), unrescued),
        steps);
  }
  return from_plan(context, steps, unrescued, path).value_or(Forecast{"keep", reason});
}

Forecast without_rules(Context& context, const std::string& path,
                       const std::optional<ItemRecord>& record) {
  const Tier* tier = context.tier_of(path);
  const FileStatus status =
      context.disk.status_of(path).value_or(FileStatus{.owner = context.caller.user.id});
  Forecast theirs{"unknown",
                  "it belongs to " + user_name(status.owner) + ", whose rules you cannot see"};
  if (tier == nullptr)
    return context.is_mine(status) ? Forecast{"keep", "it is in no tier"} : theirs;
  HoldIndex holds(context);
  const std::string purge =
      tier->purge_after ? ", so nothing rescues it from the site's purge" : "";
  if (const std::string hold = holds.on(path); !hold.empty())
    return {"keep", hold + (purge.empty() ? "" : "; it is not tracked" + purge)};
  if (record && record->kind == ItemKind::kPull && tier->has_budget()) {
    CopyIndex copies(context);
    const std::optional<Steps> steps =
        SpacePlanner(context, holds, copies, context.root_of(*tier)).plan_room({});
    return from_steps(steps.value_or(Steps()), path)
        .value_or(Forecast{
            "keep",
            "a pulled copy is removed only when room is short and a safe copy exists elsewhere"});
  }
  if (!context.is_mine(status)) return theirs;
  if (record && record->kind == ItemKind::kPromote && purge.empty())
    return {"keep", "it was promoted, and stays until you remove or track it"};
  return {"keep", "it is not tracked" + purge};
}

}  // namespace

Forecast forecast(Context& context, const std::string& path) {
  Context dry(context.caller, context.settings, context.scheduler, context.reporter, true);
  const std::optional<ItemRecord> record =
      dry.tier_of(path) != nullptr ? Records(dry, path).item_at(path) : std::nullopt;
  // A rescued copy follows the rules of its source.
  std::vector<std::string> ruled_by{path};
  if (const auto item = record && record->kind == ItemKind::kRescue ? find_own_item(dry, *record)
                                                                    : std::nullopt) {
    const Provenance& from = item->header().provenance;
    ruled_by.insert(ruled_by.begin(), RenameLog::read(dry).present_path(from.source, from.time));
  }
  std::optional<Forecast> result;
  const auto plan_in = [&](const Scope& scope) {
    const Tracked* tracked = tracked_holding(scope.all_tracked, ruled_by.front());
    if (tracked == nullptr) tracked = tracked_holding(scope.all_tracked, ruled_by.back());
    if (std::ranges::count(scope.tracked, tracked) > 0) result = by_rules(scope, *tracked, path);
    if (!scope.tracked.empty() || (result && result->action != "keep")) return;
    if (std::optional<Forecast> ending = by_tier_end(scope, path)) result = std::move(ending);
  };
  for_each_scope(dry, plan_in, dry.warn_of_errors());
  Forecast next = result ? *result : without_rules(dry, path, record);
  if (const Tier* tier = dry.tier_of(path); tier != nullptr && tier->ends && next.action == "keep")
    next.reason += "; " + describe_end(*tier);
  return next;
}

}  // namespace stage
