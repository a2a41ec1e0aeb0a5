#include "core/runs/run_search.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/layouts/recognition.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "policies/best_run.h"

namespace stage {
namespace {

constexpr std::size_t kMaxLevelsToRuns = 4;
constexpr std::size_t kMaxNamesSearched = 20'000;
constexpr std::size_t kMaxNamesBesideRuns = 5'000;  // A folder with more holds data, not runs.
constexpr std::size_t kRunsAtOnce = 16;

// A plain model has a layout too, but is no run.
bool has_trained(const Checkpoint* one) {
  return one->position.key().is_set() || one->is_copy ||
         (one->save && !one->save->layout->code.is_model) ||
         (one->item && one->item->header().checkpoint->resumable);
}

bool is_one_run(LocatedRun& top) { return has_own_checkpoints(top) && !mixes_runs(top); }

// A folder of runs that was deleted and filled again must not compete with its earlier self.
bool was_deleted_by_hand(Context& context, LocatedRun& run) {
  return run.own().empty() && std::ranges::none_of(run.copies(), [&](const Checkpoint* copy) {
           return run.was_moved(*copy) ||
                  may_be_purged_at(context, run.path(), copy->position.saved);
         });
}

// A breadth-first search for runs, which does not look into those that it finds.
class RunSearch {
 public:
  RunSearch(Context& context, LocatedRun& top, const std::function<void(LocatedRun&)>& visit)
      : context_(context),
        top_(top.path()),
        visit_(visit),
        view_(context),
        layouts_(view_, context.settings) {
    for (const Checkpoint* own : is_one_run(top) ? top.own() : Checkpoints()) {
      for (std::string path = own->path; path != top_ && is_within(path, top_);
           path = parent_of(path))
        seen_.insert(path);
    }
  }

  void run() {
    add_children(top_);
    for (std::size_t level = 0; level < kMaxLevelsToRuns && !next_.empty(); ++level) {
      const std::vector<std::string> folders = std::exchange(next_, {});
      for_each_index(context_.scheduler, folders.size(), kRunsAtOnce, [&](std::size_t i) {
        go_on_after([&] { look_at(folders[i]); }, context_.warn_of_errors());
      });
    }
    for (const RunRecord& record : read_run_records(context_, context_.log_errors(), top_)) {
      const std::string& path = record.run.path;
      if (path == top_ || !is_within(path, top_) || seen_.contains(path)) continue;
      go_on_after(
          [&] {
            if (view_.facts(path) && !layouts_.find_run_alone(path).saves.empty()) return;
            if (LocatedRun run(context_, path); !run.copies().empty()) visit_(run);
          },
          context_.warn_of_errors());
    }
  }

 private:
  void add_children(const std::string& folder) {
    const std::vector<std::string> names = view_.names(folder);
    if (names.size() > kMaxNamesBesideRuns)
      return context_.reporter.detail(folder + " has too many entries to be searched for runs");
    names_seen_ += names.size();
    if (names_seen_ > kMaxNamesSearched)
      return context_.reporter.warn(
          "there are too many folders to search them all for runs; give a folder further down");
    for (const std::string& name : names) {
      if (!name.starts_with('.')) next_.push_back(join(folder, name));
    }
  }

  bool holds_items(const Entries& folder) const {
    const std::vector<std::string>& names = folder.names();
    return !names.empty() && (folder.facts(join(names.front(), kStateFolder)) ||
                              folder.facts(join(names.back(), kStateFolder)));
  }

  // A link counts only if it leads to a run elsewhere. One like "latest" leads to a run that is
  // listed anyway.
  void look_at(const std::string& path) {
    if (seen_.contains(path)) return;
    const FileType type = context_.disk.status_of(path).value_or(FileStatus{}).type;
    if (type == FileType::kFolder && !visit_if_run(path)) add_children(path);
    if (type != FileType::kLink) return;
    context_.best_effort([&] {
      const ResolvedPath target = resolve_path(context_.disk, path);
      if (target.status && target.status->type == FileType::kFolder &&
          !is_within(target.path, top_) && !is_within(top_, target.path) &&
          seen_.insert(target.path).second)
        visit_if_run(target.path);
    });
  }

  // Returns false if there may be runs further down.
  bool visit_if_run(const std::string& path) {
    if (const std::optional<Item> item = Item::find_usable(context_, path);
        item && item->is_immutable())
      return true;
    if (layouts_.find_run_alone(path).saves.empty() && !holds_items(Entries(view_, path)))
      return false;
    LocatedRun run(context_, path);
    if (!is_one_run(run) || std::ranges::none_of(run.own(), has_trained)) return false;
    seen_.insert({path, run.run().path});
    visit_(run);
    return true;
  }

  Context& context_;
  const std::string top_;
  const std::function<void(LocatedRun&)>& visit_;
  const StorageView view_;
  const Layouts layouts_;
  std::vector<std::string> next_;
  std::set<std::string> seen_;
  std::size_t names_seen_ = 0;
};

std::string advice_on_metrics(const std::vector<RunScore>& scores, const BestRule& rule) {
  if (!rule.metric || std::ranges::count(scores, "", &RunScore::metric) < std::ssize(scores))
    return "choose the metric with --metric NAME and --mode min|max, or give one run";
  std::set<std::string> recorded;
  for (const RunScore& score : scores)
    recorded.insert(score.recorded.begin(), score.recorded.end());
  return recorded.empty() ? "give one run, since stage finds no metric in their checkpoints"
                          : suggest(*rule.metric, {recorded.begin(), recorded.end()});
}

}  // namespace

bool has_own_checkpoints(LocatedRun& top) {
  const Checkpoints all = top.own_and_copies();
  const auto is_run_itself = [&](const Checkpoint* one) {
    const std::optional<FoundCheckpoint>& save = one->save;
    return save && save->siblings &&
           (save->layout->code.is_model || save->layout->name == "general") &&
           holds_other_saves(Entries(top.layouts().view(), save->path()), save->key, save->label);
  };
  return !all.empty() && !is_run_itself(all.front()) && !is_run_itself(all.back());
}

bool mixes_runs(const LocatedRun& top) {
  const std::vector<FoundCheckpoint>& saves = top.found().saves;
  return top.found().ambiguity && !top.record().order &&
         std::ranges::any_of(saves, [&](const FoundCheckpoint& save) {
           return save.folder != saves.front().folder;
         });
}

void for_each_run_in(Context& context, LocatedRun& top,
                     const std::function<void(LocatedRun&)>& visit) {
  // A run that has left a final model at its top looks like one save, and may still hold runs.
  const auto is_model = [](const Checkpoint* one) {
    return one->save && one->save->layout->code.is_model;
  };
  if (top.is_one_save() && std::ranges::none_of(top.own(), is_model)) return;
  RunSearch(context, top, visit).run();
}

std::optional<std::string> best_of_runs(Context& context, LocatedRun& top, const BestRule& rule) {
  const std::string& folder = top.path();
  std::vector<RunScore> scores;
  std::vector<std::string> deleted;
  for_each_run_in(context, top, [&](LocatedRun& run) {
    was_deleted_by_hand(context, run) ? deleted.push_back(run.path())
                                      : scores.push_back(score_of(run, rule));
  });
  std::ranges::sort(scores, {}, &RunScore::run);
  std::ranges::sort(deleted);
  const auto is_numbered = [](const Checkpoint* one) { return one->position.key().is_set(); };
  if (is_one_run(top) && std::ranges::any_of(top.own(), is_numbered)) {
    if (!scores.empty())
      context.reporter.warn(folder + " is a run itself, so the runs in it are left out, such as " +
                            scores.front().run);
    return std::nullopt;
  }
  if (scores.empty() && deleted.empty()) return std::nullopt;
  const BestRun best = choose_best_run(scores, rule.metric.has_value());
  if (!best.objection.empty()) {
    throw Error(Failure::kUsage, "the runs in " + folder + " cannot be compared: " + best.objection,
                advice_on_metrics(scores, rule))
        .about(folder);
  }
  for (const std::string& run : deleted)
    context.reporter.warn("skipping " + run + " (it was deleted, and only its copies are left)");
  for (const std::string& why : best.passed_over) context.reporter.warn("skipping " + why);
  for (const RunScore& score : scores) {
    if (!score.lost_best.empty())
      context.reporter.warn("the best checkpoint of " + score.run + ", " + score.lost_best +
                            ", is gone; the run is ranked by its remaining checkpoints");
  }
  if (!best.index)
    throw Error(Failure::kNotFound,
                "no run in " + folder + " has a complete checkpoint with a finite metric",
                "see the runs with: stage ls " + shell_quote(folder));
  const RunScore& winner = scores[*best.index];
  context.reporter.note(fmt::format("the best of {} is {}, with {} {:.6g}",
                                    count_of(scores.size() - best.passed_over.size(), "run"),
                                    winner.checkpoint, winner.metric, *winner.value));
  return winner.checkpoint;
}

Error with_advice_on_runs(Context& context, LocatedRun& top, const Error& error) {
  std::set<std::string> runs;
  if (error.failure() != Failure::kStopped && !has_own_checkpoints(top)) {
    context.best_effort(
        [&] { for_each_run_in(context, top, [&](LocatedRun& run) { runs.insert(run.path()); }); });
  }
  if (runs.empty()) return error;
  return Error(error.failure(), error.what(),
               "this is a folder of runs: give one run, such as " + shell_quote(*runs.begin()) +
                   ", or add --best")
      .with_detail(error.detail())
      .about(top.path());
}

}  // namespace stage
