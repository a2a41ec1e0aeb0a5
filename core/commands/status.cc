#include "core/commands/status.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/lifecycle/risks.h"
#include "core/lifecycle/verdicts.h"
#include "core/space/space.h"
#include "io/base/path.h"

namespace stage {
namespace {

std::string command_to_save(const Survey& survey, const std::string& path) {
  const Snapshot::Node* node = survey.snapshot().node(path);
  if (node == nullptr || node->type != FileType::kFolder)
    return "stage promote " + shell_quote(path);
  return "stage track " + shell_quote(path) + " && stage sweep";
}

// Adds the tiers and the risks of one Scope to a Status.
class StatusCollector {
 public:
  StatusCollector(const Scope& scope, Status& status)
      : scope_(scope),
        context_(scope.context),
        status_(status),
        holds_(context_),
        copies_(context_) {}

  void run(std::set<std::string>& seen_roots) {
    for (const Tier& tier : context_.settings.tiers) {
      const std::string& root = context_.root_of(tier);
      if (is_absent_from_node(context_, tier) || !seen_roots.insert(tier.name + ":" + root).second)
        continue;
      add_tier(tier);
      if (scope_.trouble_with(tier)) continue;
      if (is_ending(context_, &tier) && context_.tier_of(root) == &tier)
        go_on_after([&] { add_items_of(tier); }, warn_);
      if (tracked_holding(scope_.all_tracked, root) == nullptr)
        go_on_after([&] { add_risks({.path = root}, false); }, warn_);
    }
    for (const Tracked* tracked : scope_.tracked) {
      if (scope_.can_reach(tracked->path)) go_on_after([&] { add_risks(*tracked, true); }, warn_);
    }
  }

 private:
  void add_tier(const Tier& tier) {
    TierStatus& row = status_.tiers.emplace_back(TierStatus{tier});
    go_on_after(
        [&] {
          if (const std::optional<Error> trouble = scope_.trouble_with(tier)) throw Error(*trouble);
          SpacePlanner space(context_, holds_, copies_, context_.root_of(tier));
          row.quotas = space.quotas();
          row.staged = space.staged();
        },
        [&](const Error& error) { row.trouble = error.what(); });
  }

  // Requires: the tier is ending.
  void add_items_of(const Tier& tier) {
    const std::string& root = context_.root_of(tier);
    std::vector<Risk> risks;
    add_ending_items(scope_, copies_, root, warn_, risks);
    for (const Risk& risk : risks) {
      const bool is_tracked = tracked_holding(scope_.all_tracked, risk.path) != nullptr;
      status_.at_risk.push_back(
          {risk.path, risk.size.bytes, risk.deadline, is_tracked, "stage sweep"});
      listed_items_.insert(risk.path);
      warn_if_no_target(tier);
    }
    for (const ItemRecord& record : copies_.records()) {
      if (record.owner == context_.caller.user.id || context_.tier_of(record.path) != &tier)
        continue;
      context_.best_effort([&] {
        if (would_be_lost(record)) status_.others_at_risk.push_back({record, tier.ends.value()});
      });
    }
  }

  void warn_if_no_target(const Tier& tier) {
    if (!warned_of_.insert(&tier).second ||
        !scope_.rescue_targets(context_.root_of(tier), Threat::kTierEnd).empty())
      return;
    context_.reporter.warn(describe_end(tier) +
                           ", and sweeps have nowhere to copy your data; set 'tiers." + tier.name +
                           ".rescue_to' in your own settings to a tier that stays");
  }

  // This is only a hint for a teammate, so it goes by records and stamps, and reads no payload.
  bool would_be_lost(const ItemRecord& record) {
    const auto is_copy = [&](const ItemRecord& other) {
      return other.id == record.id && is_lasting(context_, other.path) &&
             context_.disk.status_of(other.path);
    };
    if (!context_.disk.status_of(record.path) || std::ranges::any_of(copies_.records(), is_copy))
      return false;
    const std::optional<Item> item = Item::find_usable(context_, record.path);
    const std::string source = item ? item->header().provenance.source : "";
    return !source.starts_with('/') || !seems_lasting_copy(context_, record.path, source);
  }

  void add_risks(const Tracked& tracked, bool is_tracked) {
    const Tier* tier = context_.tier_of(tracked.path);
    if (!tier->purge_after && !is_ending(context_, tier)) return;
    // A scratch area that a project shares has folders that are closed to us.
    const Problem problem = [&](const Error& error) {
      if (is_tracked || error.failure() != Failure::kDenied) warn_(error);
    };
    Survey survey(scope_, tracked, copies_, {}, problem);
    for (Series& series : survey.series()) {
      if (is_near_purge(context_, survey, series))
        go_on_after([&] { judge(context_, holds_, survey, series); }, problem);
    }
    std::map<std::string, AtRisk> by_path;
    const Owners owners = is_tracked ? Owners::kAnyone : Owners::kCaller;
    for (const Risk& risk : find_risks(scope_, holds_, copies_, survey, problem, owners)) {
      if (risk.threat == Threat::kTierEnd && listed_items_.contains(risk.path)) continue;
      // The project's file is of no use without the project.
      if (tier->name == "work" && risk.path == join(context_.root_of(*tier), "stage.yaml"))
        continue;
      if (risk.threat == Threat::kTierEnd) warn_if_no_target(*tier);
      // Untracked data is listed by its run, because the run is what the user would track.
      const bool by_run =
          !is_tracked && risk.series != nullptr && is_within(risk.path, risk.series->run().path);
      const std::string& path = by_run ? risk.series->run().path : risk.path;
      const std::string command = is_tracked ? "stage sweep" : command_to_save(survey, path);
      AtRisk& row = by_path.try_emplace(path, AtRisk{path, 0, risk.deadline, is_tracked, command})
                        .first->second;
      row.bytes += risk.size.bytes;
      row.deadline = std::min(row.deadline, risk.deadline);
    }
    for (const auto& row : by_path) status_.at_risk.push_back(row.second);
  }

  const Scope& scope_;
  Context& context_;
  Status& status_;
  HoldIndex holds_;
  CopyIndex copies_;
  std::set<std::string> listed_items_;
  std::set<const Tier*> warned_of_;
  const Problem warn_ = context_.warn_of_errors();
};

}  // namespace

Status status(Context& context) {
  Status result;
  const Problem warn = context.warn_of_errors();
  std::set<std::string> seen_roots;
  for_each_scope(
      context,
      [&](const Scope& scope) {
        result.tracked = scope.all_tracked;
        StatusCollector(scope, result).run(seen_roots);
      },
      warn);
  std::ranges::sort(result.at_risk, {},
                    [](const AtRisk& risk) { return std::tie(risk.deadline, risk.path); });
  std::ranges::sort(result.others_at_risk, {},
                    [](const TeammateAtRisk& one) { return std::string_view(one.item.path); });
  go_on_after([&] { result.last_sweep = read_last_sweep(context); }, warn);
  warn_of_last_sweep(context);
  if (context.settings.absent_tiers.contains("scratch")) {
    go_on_after([&] { context.settings.tier("scratch"); },
                [&](const Error& absence) {
                  context.reporter.warn("cannot tell what the purge may take, since " +
                                        with_remedy(absence));
                });
  }
  return result;
}

}  // namespace stage
