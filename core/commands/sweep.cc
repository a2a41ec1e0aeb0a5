#include "core/commands/sweep.h"

#include <algorithm>
#include <cerrno>
#include <list>
#include <ranges>
#include <set>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/lifecycle/clearing.h"
#include "core/lifecycle/hooks.h"
#include "core/lifecycle/last_sweep.h"
#include "core/lifecycle/pruning.h"
#include "core/lifecycle/scrubbing.h"
#include "core/lifecycle/surveys.h"
#include "core/records/history.h"
#include "core/records/job_records.h"
#include "core/removal/trash.h"
#include "core/runs/located_run.h"
#include "core/runs/renames.h"

namespace stage {
namespace {

void add_problem(const Error& error, SweepReport& report) {
  const auto is_same = [&](const Error& known) {
    return std::string_view(known.what()) == error.what();
  };
  if (std::ranges::none_of(report.problems, is_same)) report.problems.push_back(error);
}

// Sweeps one Scope, which is one project's tiers and tracked paths. It first undoes or finishes the
// removals that killed commands left halfway. It then plans everything else before it carries any
// of that out.
class Sweep {
 public:
  Sweep(const Scope& scope, const SweepRequest& request, std::set<std::string>& swept_roots,
        History& history, SweepReport& report)
      : scope_(scope),
        context_(scope.context),
        request_(request),
        history_(history),
        report_(report),
        problem_([this](const Error& error) { add_problem(error, report_); }),
        holds_(context_),
        copies_(context_),
        spaces_(context_, holds_, copies_) {
    for (const Tier& tier : context_.settings.tiers) {
      const std::optional<Error> trouble = scope.trouble_with(tier);
      // A tier that is past its end is expected to be gone, and one that is near it must be seen.
      const bool has_ended = tier.ends && *tier.ends <= context_.caller.now();
      const bool is_needed = !has_ended && (!scope.tracked.empty() || is_ending(context_, &tier));
      if (trouble && (is_needed || trouble->code() == ETIME)) {
        problem_(*trouble);
      } else if (trouble && has_ended) {
        context_.reporter.note("skipping the tier " + tier.name +
                               ", which has ended: " + trouble->what());
      }
      // Of several tiers with the same root, only the one that tier_of() names is swept.
      const bool owns_its_root = context_.tier_of(context_.root_of(tier)) == &tier;
      if (owns_its_root && swept_roots.insert(context_.root_of(tier)).second && !trouble)
        tiers_.push_back(&tier);
    }
  }

  // `pins` are the implied pins of all scopes, which may not have been written yet. An implied pin
  // keeps the base model of an adapter that the rules keep.
  void run(const std::vector<HoldRecord>& pins) {
    for (const HoldRecord& pin : pins) holds_.assume(pin);
    carry_out(for_each_tier([&](const Tier& tier) {
      return Trash(context_, context_.root_of(tier)).plan_recovery("/");
    }));
    Surveys surveys(scope_, holds_, copies_, problem_);
    // judge_all() gives the checkpoints their verdicts, which plan_drops() reads below. It returns
    // the base models that need a pin.
    Steps pinning = surveys.judge_all().plan();
    // The steps run in the order in which they are appended. Emptying the trash and clearing drafts
    // come first, since all else may need the room.
    Steps steps = for_each_tier([&](const Tier& tier) {
      return plan_to_empty_trash(context_, holds_, spaces_, tier, [&](const std::string& origin) {
        return surveys.is_missed(origin);
      });
    });
    append(for_each_tier([&](const Tier& tier) {
             return plan_to_clear_drafts(context_, copies_, spaces_, tier);
           }),
           steps);
    append(std::move(pinning), steps);
    // Drops are planned before evictions, so that the budget counts what they put in the trash and
    // no eviction relies on a copy that is to be dropped.
    Steps drops;
    for (Survey& survey : surveys.all()) {
      for (const Series& series : survey.series()) {
        if (series.is_judged) append(plan_drops(context_, holds_, copies_, spaces_, series), drops);
      }
    }
    append(for_each_tier([&](const Tier& tier) { return plan_for_budget(tier); }), steps);
    append(std::move(drops), steps);
    std::vector<Risk> risks;
    for (Survey& survey : surveys.all())
      std::ranges::move(find_risks(scope_, holds_, copies_, survey, problem_),
                        std::back_inserter(risks));
    for (const Tier* tier : tiers_) {
      go_on_after(
          [&] { add_ending_items(scope_, copies_, context_.root_of(*tier), problem_, risks); },
          problem_);
    }
    append(plan_rescues(scope_, holds_, copies_, spaces_, std::move(risks), report_.unrescued),
           steps);
    append(for_each_tier([&](const Tier& tier) {
             return plan_scrub(context_, copies_, tier, request_.scrub);
           }),
           steps);
    carry_out(std::move(steps));
    for (const Tier* tier : short_of_room_) go_on_after([&] { check_budget(*tier); }, problem_);
    tidy_up(surveys.all());
  }

 private:
  Steps for_each_tier(const std::function<Steps(const Tier&)>& plan) {
    Steps steps;
    for (const Tier* tier : tiers_) go_on_after([&] { append(plan(*tier), steps); }, problem_);
    return steps;
  }

  Steps plan_for_budget(const Tier& tier) {
    if (!tier.has_budget()) return {};
    SpacePlanner& space = spaces_.of(tier);
    std::optional<Steps> steps = space.plan_room({});
    if (!steps && context_.dry_run) throw space.no_room({});
    if (!context_.dry_run && (!steps || !steps->empty())) short_of_room_.push_back(&tier);
    return std::move(steps).value_or(Steps());
  }

  // Checks the budget again from fresh facts. A planned eviction may have been skipped, or made by
  // another process.
  void check_budget(const Tier& tier) {
    CopyIndex copies(context_);
    SpacePlanner space(context_, holds_, copies, context_.root_of(tier));
    std::optional<Steps> steps = space.plan_room({});
    if (!steps || !carry_out(std::move(*steps))) throw space.no_room({});
  }

  // Runs the steps, and reports each. Returns false if one was skipped because its facts had
  // changed.
  bool carry_out(Steps steps) {
    bool has_done_all = true;
    for (Step& step : steps) {
      try {
        history_.perform(step);
        step.carry_out = nullptr;
        std::ranges::move(plan_lines(context_, step), std::back_inserter(report_.lines));
        report_.steps.push_back(std::move(step));
      } catch (const StalePlanError& doubt) {
        context_.reporter.note(doubt.what());
        has_done_all = false;
      } catch (const Error& error) {
        if (error.failure() == Failure::kStopped) throw;
        if (step.deadline) {
          report_.unrescued.push_back(
              Unrescued::of(context_, step.path, step.bytes, *step.deadline, error));
        } else if (error.code() == ENOENT && !context_.disk.status_of(step.path)) {
          context_.reporter.note("skipping " + step.path +
                                 ", which another process has just removed");
        } else {
          problem_(error.as_cause_of("could not " + step.verb + " " + step.path).about(step.path));
        }
      }
    }
    return has_done_all;
  }

  void tidy_up(const std::list<Survey>& surveys) {
    for (const Tier* tier : tiers_) {
      const std::string& root = context_.root_of(*tier);
      context_.update_records("tidy stage's own files in the tier " + tier->name, [&] {
        holds_.look_again();
        holds_.clear_ended_leases(root);
        JobRecords(context_, root).forget_old();
        Records(context_, root).mend_labels();
        holds_of_tier(context_, root).mend_labels();
        Trash(context_, root).publish_size();
      });
    }
    // The purge may have taken the empty folder.
    for (const Survey& survey : surveys) {
      context_.update_records("prepare the trash",
                              [&] { Trash(context_, survey.tracked().path).prepare(); });
    }
  }

  const Scope& scope_;
  Context& context_;
  const SweepRequest& request_;
  History& history_;
  SweepReport& report_;
  const Problem problem_;
  std::vector<const Tier*> tiers_;  // The tiers that no earlier scope has swept.
  std::vector<const Tier*> short_of_room_;
  HoldIndex holds_;
  CopyIndex copies_;
  SpacePlanners spaces_;
};

// Updates the user's records for renamed folders and moved tiers. This comes before any plan,
// because it changes which paths are tracked. Problems are only logged, since the sweep itself will
// meet and report them.
void follow_all_renames(Context& context) {
  const std::vector<Anchor> anchors = Anchors(context).all();
  std::set<std::string> roots;
  const auto follow = [&](const Scope& scope) {
    Context& scoped = scope.context;
    follow_moved_tiers(scoped);
    std::vector<std::string> tracked;
    for (const Tracked* one : scope.tracked) {
      if (scope.can_reach(one->path)) tracked.push_back(one->path);
    }
    std::set<std::string> kept(tracked.begin(), tracked.end());
    for (const Tier& tier : scoped.settings.tiers) {
      if (scope.trouble_with(tier) || !roots.insert(scoped.root_of(tier)).second) continue;
      follow_renames(scoped, &tier, anchors, tracked);
      kept.merge(pinned_paths(scoped, scoped.root_of(tier)));
    }
    // Opening the run checks its identity. A path that was tracked only for one run's sake is
    // untracked if its folder now holds another run.
    for (const Tracked* one : scope.tracked) {
      if ((one->inherits || one->is_carried) && scope.can_reach(one->path))
        const LocatedRun run(scoped, one->path);
    }
    // A path may have been absent when it was tracked, or have been created again since. So its
    // anchor is renewed.
    for (const std::string& path : kept) {
      if (scope.can_reach(path)) Anchors(scoped).add(path);
    }
  };
  for_each_scope(context, follow, context.log_errors());
}

// Returns the implied pins of all scopes. An adapter in one project may need a checkpoint that
// another project's rules would drop. Problems are ignored, since the sweep itself will meet and
// report them.
std::vector<HoldRecord> base_models_across_scopes(Context& context) {
  std::vector<HoldRecord> pins;
  const std::vector<Tracked> all = read_tracked(context);
  const auto has_first_settings = [&](const Tracked& one) {
    return one.shell_settings.settings == all.front().shell_settings.settings;
  };
  if (std::ranges::all_of(all, has_first_settings)) return pins;
  const Problem ignore = [](const Error&) {};
  const auto add_pins = [&](const Scope& scope) {
    HoldIndex holds(scope.context);
    CopyIndex copies(scope.context);
    Surveys surveys(scope, holds, copies, ignore);
    std::ranges::move(surveys.judge_all().wanted(), std::back_inserter(pins));
  };
  for_each_scope(context, add_pins, ignore);
  return pins;
}

}  // namespace

std::optional<Error> SweepReport::failure() const {
  if (!unrescued.empty()) {
    const Unrescued& first = unrescued.front();
    const std::string more =
        unrescued.size() > 1 ? " and " + std::to_string(unrescued.size() - 1) + " more" : "";
    return Error(first.why.failure(),
                 "could not rescue " + first.path + more + "; " +
                     (first.ending.empty() ? "the purge may begin on " + date_of(first.deadline)
                                           : first.ending),
                 first.why.remedy())
        .about(first.path)
        .with_detail(first.why.detail());
  }
  if (problems.empty()) return std::nullopt;
  const Error& first = problems.front();
  if (problems.size() == 1) return first;
  return first.as_cause_of("the sweep had " + count_of(problems.size(), "problem") +
                           ", and this is the first");
}

SweepReport sweep(Context& context, const SweepRequest& request) {
  SweepReport report;
  History history(context);
  std::set<std::string> swept_roots;
  std::string notify_command = context.settings.notify;
  try {
    go_on_after([&] { follow_all_renames(context); },
                [&](const Error& error) { add_problem(error, report); });
    const std::vector<HoldRecord> pins = base_models_across_scopes(context);
    for_each_scope(
        context,
        [&](const Scope& scope) {
          // Cron may not know the settings file that the user had when they tracked a path.
          if (notify_command.empty()) notify_command = scope.context.settings.notify;
          if (scope.all_tracked.empty())
            context.reporter.note(
                "no folder is tracked; to have sweeps look after a run, use: stage track RUN");
          Sweep(scope, request, swept_roots, history, report).run(pins);
        },
        [&](const Error& error) { add_problem(error, report); });
  } catch (const Error& error) {
    record_sweep(context, error.what());
    notify(context, notify_command, "sweep-failed", error, error.path());
    throw;
  }
  // The first problem becomes the command's error and needs no warning, unless data is at risk.
  for (const Error& error : report.problems | std::views::drop(report.unrescued.empty() ? 1 : 0)) {
    context.reporter.warn(with_remedy(error));
  }
  std::ranges::sort(report.unrescued, {},
                    [](const Unrescued& one) { return std::tie(one.deadline, one.path); });
  for (const Unrescued& one : report.unrescued) {
    const auto left = std::chrono::floor<std::chrono::hours>(one.deadline - context.caller.now());
    const std::string what = one.path + " (" + format_size(one.bytes) + ")";
    context.reporter.warn("AT RISK: " +
                          (one.ending.empty()
                               ? "the purge may take " + what + " from " + date_of(one.deadline)
                               : what + " is lost when " + one.ending) +
                          (left.count() > 0 ? ", in " + format_duration(left) : ", at any moment") +
                          ", and it was not rescued: " + one.why.what());
    if (const Tier* tier = context.tier_of(one.path);
        one.ending.empty() && tier != nullptr && tier->is_purge_assumed)
      context.reporter.warn(describe_assumed_purge(*tier));
  }
  const std::optional<Error> failure = report.failure();
  record_sweep(context, failure ? failure->what() : "");
  if (failure)
    notify(context, notify_command, report.unrescued.empty() ? "sweep-failed" : "at-risk", *failure,
           failure->path());
  context.update_records("clear old records", [&] {
    History::clear_old(context);
    forget_old_jobs(context);
    mend_labels_of_tracked(context);
    mend_labels_of_runs(context);
    Anchors(context).mend_labels();
    holds_of_user(context).mend_labels();
  });
  return report;
}

}  // namespace stage
