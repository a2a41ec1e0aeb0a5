#include "core/lifecycle/surveys.h"

#include <algorithm>
#include <utility>

#include "core/lifecycle/risks.h"
#include "core/lifecycle/settled.h"
#include "core/lifecycle/verdicts.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// An adapter's base model may be a checkpoint, which may be an adapter.
constexpr int kMaxJudgements = 8;

bool has_members_in(const Series& series, const std::string& folder) {
  return series.folder == parent_of(folder) &&
         std::ranges::any_of(series.holdings, [&](const Holding& one) {
           return std::ranges::count(one.paths, folder, parent_of) > 0;
         });
}

}  // namespace

Surveys::Surveys(const Scope& scope, Holds& holds, Copies& copies, Problem problem)
    : scope_(scope), context_(scope.context), holds_(holds), problem_(std::move(problem)) {
  for (const Tracked* tracked : scope_.tracked) {
    go_on_after(
        [&] {
          if (context_.tier_of(tracked->path) == nullptr ||
              resolve_path(context_.disk, tracked->path).path != tracked->path) {
            throw Error(Failure::kIo,
                        "cannot reach " + tracked->path + ": a link leads elsewhere now",
                        "untrack it, and track its new place");
          }
          if (!scope_.can_reach(tracked->path)) return;
          const Survey& survey =
              surveys_.emplace_back(scope_, *tracked, copies, RunLook{Remember::kAll}, problem_);
          if (survey.snapshot().node(tracked->path) == nullptr)
            context_.reporter.note(tracked->path + " is not there, and stays tracked");
        },
        problem_);
  }
}

BaseModels Surveys::judge_all() {
  BaseModels base_models(scope_, holds_, surveys_);
  for (Survey& survey : surveys_) {
    Settled settled(context_, survey.tracked());
    for (Series& series : survey.series()) {
      if (settled.has(series) && !is_near_purge(context_, survey, series)) continue;
      judge_safely(survey, series, [&](bool is_lasting) {
        if (!base_models.add(series) && is_lasting) settled.add(series);
      });
    }
    go_on_after(
        [&] {
          base_models.add_final_adapters(survey);
          survey.warn_of_linked_runs();
        },
        problem_);
    settled.save();
  }
  if (!in_doubt_.empty() || !scope_.knows_all_tracked) base_models.keep_all();
  // A base model may have been judged before its adapter was.
  std::size_t pins = 0;
  for (int round = 1; round < kMaxJudgements && std::exchange(pins, base_models.wanted().size()) !=
                                                    base_models.wanted().size();
       ++round) {
    for (Survey& survey : surveys_) {
      for (Series& series : survey.series()) {
        if (series.is_judged) judge_safely(survey, series, [&](bool) { base_models.add(series); });
      }
    }
  }
  return base_models;
}

void Surveys::judge_safely(const Survey& survey, Series& series,
                           const std::function<void(bool)>& then) {
  go_on_after([&] { then(judge(context_, holds_, survey, series)); },
              [&](const Error& error) {
                series.is_judged = false;
                in_doubt_.insert(series.run().path);
                problem_(error);
              });
}

bool Surveys::is_missed(const std::string& origin) {
  const Tracked* tracked = tracked_holding(scope_.all_tracked, origin);
  if (std::ranges::count(scope_.tracked, tracked) == 0) return false;
  const auto survey = std::ranges::find(surveys_, tracked->path,
                                        [](const Survey& one) { return one.tracked().path; });
  if (survey == surveys_.end()) return true;
  // A run whose very folder has gone was deleted on purpose.
  const std::string folder = parent_of(origin);
  return context_.disk.status_of(folder) &&
         std::ranges::none_of(survey->series(), [&](const Series& series) {
           if (series.folder != folder && !has_members_in(series, folder)) return false;
           return series.is_judged ? std::ranges::any_of(series.holdings, is_complete)
                                   : !in_doubt_.contains(series.run().path);
         });
}

}  // namespace stage
