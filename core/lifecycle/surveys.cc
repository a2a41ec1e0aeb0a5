#include "core/lifecycle/surveys.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/lifecycle/risks.h"
#include "core/lifecycle/settled.h"
#include "core/lifecycle/verdicts.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// An adapter's base model may be a checkpoint, which may itself be an adapter. Each pass of judging
// follows such a chain one step further.
constexpr int kMaxJudgements = 8;

bool has_members_in(const Series& series, const std::string& folder) {
  return series.folder == parent_of(folder) &&
         std::ranges::any_of(series.entries, [&](const SeriesEntry& one) {
           return std::ranges::count(one.paths, folder, parent_of) > 0;
         });
}

}  // namespace

Surveys::Surveys(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Problem problem)
    : scope_(scope), context_(scope.context), holds_(holds), problem_(std::move(problem)) {
  if (scope_.tracked.size() > 1) go_on_after([&] { copies.read_items(); }, problem_);
  for (const Tracked* tracked : scope_.tracked) {
    go_on_after(
        [&] {
          if (context_.tier_of(tracked->path) == nullptr ||
              resolve_path(context_.disk, tracked->path).path != tracked->path) {
            throw Error(
                Failure::kIo,
                "cannot reach " + tracked->path +
                    ": the path now leads to another place, or is in no tier",
                "track its new place, and run: stage untrack " + shell_quote(tracked->path));
          }
          if (!scope_.can_reach(tracked->path)) return;
          const Survey& scan = scans_.emplace_back(scope_, *tracked, copies,
                                                   IdentifyOptions{Remember::kAll}, problem_);
          if (scan.snapshot().node(tracked->path) == nullptr)
            context_.reporter.note(tracked->path + " does not exist, but stays tracked");
        },
        problem_);
  }
}

BaseModels Surveys::judge_all() {
  BaseModels base_models(scope_, holds_, scans_);
  for (Survey& scan : scans_) {
    SettledCache settled(context_, holds_, scan.tracked());
    for (Series& series : scan.series()) {
      bool is_settled = false;
      context_.best_effort([&] { is_settled = settled.has(series); });
      if (is_settled && !is_near_purge(context_, scan, series)) continue;
      judge_safely(scan, series, [&](bool is_stable) {
        if (!base_models.add(series) && is_stable) settled.add(series);
      });
    }
    go_on_after(
        [&] {
          base_models.add_final_adapters(scan);
          scan.warn_of_linked_runs();
        },
        problem_);
    settled.save();
  }
  if (!in_doubt_.empty() || !scope_.knows_all_tracked) base_models.keep_all();
  // A base model may have been judged before its adapter was.
  std::size_t pins = 0;
  for (int pass = 1; pass < kMaxJudgements && std::exchange(pins, base_models.wanted().size()) !=
                                                  base_models.wanted().size();
       ++pass) {
    for (Survey& scan : scans_) {
      for (Series& series : scan.series()) {
        if (series.is_judged) judge_safely(scan, series, [&](bool) { base_models.add(series); });
      }
    }
  }
  return base_models;
}

void Surveys::judge_safely(const Survey& scan, Series& series,
                           const std::function<void(bool)>& then) {
  go_on_after([&] { then(judge(context_, holds_, scan, series)); },
              [&](const Error& error) {
                series.is_judged = false;
                in_doubt_.insert(series.run().path);
                problem_(error);
              });
}

bool Surveys::is_missed(const std::string& origin) {
  const Tracked* tracked = tracked_holding(scope_.all_tracked, origin);
  if (std::ranges::count(scope_.tracked, tracked) == 0) return false;
  const auto scan = std::ranges::find(scans_, tracked->path,
                                      [](const Survey& one) { return one.tracked().path; });
  if (scan == scans_.end()) return true;
  // A run whose very folder has gone was deleted on purpose.
  const std::string folder = parent_of(origin);
  return context_.disk.status_of(folder) &&
         std::ranges::none_of(scan->series(), [&](const Series& series) {
           if (series.folder != folder && !has_members_in(series, folder)) return false;
           return series.is_judged ? std::ranges::any_of(series.entries, is_complete)
                                   : !in_doubt_.contains(series.run().path);
         });
}

}  // namespace stage
