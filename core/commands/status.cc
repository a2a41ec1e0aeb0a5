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
    for (const Tracked* tracked : scope_.tracked) {
      if (scope_.can_reach(tracked->path)) go_on_after([&] { add_risks(*tracked, true); }, warn_);
    }
    for (const Tier& tier : context_.settings.tiers) {
      const std::string& root = context_.root_of(tier);
      if (is_unused_ram(context_, tier) || !seen_roots.insert(tier.name + ":" + root).second)
        continue;
      add_tier(tier);
      const bool is_tracked = tracked_holding(scope_.all_tracked, root) != nullptr;
      if (!is_tracked && !scope_.trouble_with(tier))
        go_on_after([&] { add_risks({.path = root}, false); }, warn_);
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

  void add_risks(const Tracked& tracked, bool is_tracked) {
    if (!context_.tier_of(tracked.path)->purge_after) return;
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
    for (const Risk& risk : find_risks(scope_, holds_, copies_, survey, problem)) {
      if (!is_tracked && !risk.is_mine()) continue;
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
  go_on_after([&] { result.last_sweep = read_last_sweep(context); }, warn);
  warn_of_last_sweep(context);
  return result;
}

}  // namespace stage
