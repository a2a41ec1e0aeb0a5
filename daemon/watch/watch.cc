#include "daemon/watch/watch.h"

#include <utility>

#include "core/base/escape.h"
#include "core/commands/project_names.h"
#include "core/commands/track.h"
#include "core/lifecycle/hooks.h"
#include "core/lifecycle/last_sweep.h"
#include "core/locations/location.h"
#include "core/records/lineage.h"
#include "core/runs/located_run.h"
#include "core/runs/renames.h"
#include "daemon/watch/watcher.h"
#include "io/engine/tasks.h"
#include "io/process/child_process.h"
#include "io/process/process.h"

namespace stage {
namespace {

constexpr std::chrono::milliseconds kFirstStopCheckInterval{250};

// Tracks the run with the request's rules, unless it has them already. Warns if it has no rules.
void store_rules(Context& context, const WatchRequest& request, const std::string& run) {
  const std::vector<Tracked> all = read_tracked_near(context, run);
  const Tracked* holder = tracked_holding(all, run);
  if (!request.rules.may_drop()) {
    if (holder != nullptr && holder->rules.may_drop()) return;
    return context.reporter.warn(run +
                                 " has no rules, so every copy is kept until the tier is 90% full; "
                                 "add a rule such as --keep-last 3");
  }
  if (holder != nullptr && !holder->is_carried && holder->rules == request.rules &&
      holder->best.metric == request.best.metric && holder->best.mode == request.best.mode)
    return;
  track(context, {.path = run,
                  .rules = request.rules,
                  .best = request.best,
                  .share = holder != nullptr && holder->share,
                  .packing = holder != nullptr ? holder->packing : std::nullopt});
  context.reporter.note(
      "tracking " + run +
      " with your --keep rules; `stage sweep` also applies them to the checkpoints "
      "in the run's own folder");
}

// Finds every mistake that can be found before the command starts, while the job has cost nothing.
// Returns the run's path.
std::string prepare(Context& context, const WatchRequest& request) {
  if (request.rules.may_drop() || request.deletes_at_once)
    refuse_project_name(context, request.run, "prune");
  const ResolvedLocation run = locate_name_or_path(context, request.run);
  if (run.status && !run.is_folder()) {
    throw Error(Failure::kUsage, run.path + " is not a folder",
                "give the folder that the trainer saves into");
  }
  const std::string folder = checkpoints_folder(context, request.options.copy, run.path);
  // Room may be made later, and the job must not be lost for lack of it.
  const Problem unless_full = [&](const Error& error) {
    if (error.failure() != Failure::kNoRoom) throw Error(error);
    context.reporter.warn(error.what());
  };
  go_on_after([&] { Destination(context, folder).make(); }, unless_full);
  bool resumes = false;
  context.update_records("look at " + run.path, [&] {
    follow_renames_around(context, run.path);
    // Locate the run before the trainer saves again, while an emptied folder still shows as such.
    resumes = !LocatedRun(context, run.path).own().empty();
  });
  join_project(context, run.path, true);
  note_job_of_run(context, run.path, resumes);
  // Rules that cannot be stored still hold for as long as this watch runs.
  go_on_after([&] { store_rules(context, request, run.path); },
              [&](const Error& error) {
                if (error.failure() == Failure::kUsage && error.code() == 0) throw Error(error);
                context.reporter.warn("could not track " + run.path + ": " + error.what());
              });
  warn_of_last_sweep(context);
  return run.path;
}

// Runs the user's command, and drives a Watcher until that command ends or a signal comes.
class Watch {
 public:
  Watch(Context& context, const WatchRequest& request, const std::string& run)
      : context_(context),
        request_(request),
        history_(context),
        options_(request.options),
        watcher_(run, options_, context.caller.now()),
        ending_(context.scheduler),
        report_{.run = run},
        hook_(context, run, request.on_promote),
        notifying_(context.scheduler, 1) {
    options_.on_promoted = [this](const PromotedSave& save) {
      hook_.add(save);
      if (request_.options.on_promoted) request_.options.on_promoted(save);
    };
    options_.on_failure = [this](const Error& error) { handle_failure(error); };
    options_.is_ending = [this] { return is_ending(); };
  }

  WatchReport run() {
    std::optional<ChildProcess> child;
    TaskGroup waiting(context_.scheduler, 1);
    if (request_.command.empty()) {
      catch_first_stop();
      context_.reporter.note("watching " + report_.run + " until a signal comes, such as Ctrl-C");
    } else {
      child.emplace(context_.scheduler, request_.command, context_.caller.environment,
                    ChildProcess::Options{ChildProcess::Streams::kInherited,
                                          ChildProcess::Signals::kForward});
      child->check_started();
      waiting.spawn([&] {
        child->wait();
        report_.command_exit_code = child->exit_status();
        has_command_ended_ = true;
        ending_.notify_all();
      });
      catch_first_stop();  // Slurm's warning signal must not cancel the last promote.
    }
    const Ticker signal_check(context_.scheduler, kFirstStopCheckInterval,
                              [this] { notice_first_stop(); });
    lower_priority();
    try {
      follow();
      report_.path = finish(child.has_value());
    } catch (const Error& error) {
      if (child && !has_command_ended_) context_.reporter.warn(error.what());
      report_.failure = error;
    }
    // A trainer that fails before its first save has put nothing at risk.
    if (report_.failure &&
        (report_.command_exit_code == 0 || report_.failure->failure() != Failure::kNotFound))
      notify(context_, context_.settings.notify, "watch-failed", *report_.failure, report_.run);
    waiting.join();
    try {
      hook_.wait_for_all();
    } catch (const Error& error) {
      context_.reporter.warn(std::string("--on-promote did not run for every checkpoint: ") +
                             error.what());
    }
    context_.update_records("record the end of this watch", [&] {
      change_run_record(context_, report_.run,
                        [](RunRecord& record) { record.seen.is_watched = false; });
    });
    report_.missed = watcher_.missed();
    return report_;
  }

 private:
  bool is_ending() const { return has_command_ended_ || has_first_stop(); }

  // The user hears of the first failure only, since the copy is tried again and again.
  void handle_failure(const Error& error) {
    if (error.failure() == Failure::kNoRoom && hook_.give_way()) return;
    if (std::exchange(has_notified_, true)) return;
    notifying_.spawn([this, error] {
      notify(context_, context_.settings.notify, "at-risk", error, error.path());
    });
  }

  std::string finish(bool trainer_has_ended) {
    constexpr int kMaxHalvings = 20;
    for (int halvings = 0;; ++halvings) {
      try {
        return watcher_.finish(context_, history_, trainer_has_ended);
      } catch (const Error& error) {
        if (error.failure() != Failure::kNoRoom || halvings == kMaxHalvings || !hook_.give_way())
          throw;
      }
    }
  }

  void notice_first_stop() {
    if (!has_first_stop() || std::exchange(has_noticed_first_stop_, true)) return;
    context_.reporter.note("promoting the last checkpoint; a second signal stops at once");
    ending_.notify_all();
  }

  void follow() {
    Instant next_poll;
    while (!is_ending()) {
      context_.scheduler.check_stop();
      if (Scheduler::now() >= next_poll) {
        next_poll = Scheduler::now() + request_.options.intervals.interval;
        watcher_.poll(context_, context_.settings);
      }
      if (is_ending()) return;
      if (watcher_.has_work()) {
        watcher_.work(context_, history_);
        if (!watcher_.has_work()) context_.reporter.detail("waiting for the next checkpoint");
      } else {
        ending_.wait(next_poll);
      }
    }
  }

  Context& context_;
  const WatchRequest& request_;
  History history_;
  WatchOptions options_;
  Watcher watcher_;
  bool has_command_ended_ = false;
  bool has_noticed_first_stop_ = false;
  Condition ending_;
  WatchReport report_;
  bool has_notified_ = false;
  PromoteHook hook_;
  TaskGroup notifying_;
};

}  // namespace

WatchReport watch(Context& context, const WatchRequest& request) {
  try {
    const std::string run = prepare(context, request);
    Context own(context.caller,
                request.deletes_at_once ? without_trash(context.settings) : context.settings,
                context.scheduler, context.reporter, false);
    own.tune_for({run, checkpoints_folder(own, request.options.copy, run)});
    return Watch(own, request, run).run();
  } catch (const Error& error) {
    notify(context, context.settings.notify, "watch-failed", error, request.run);
    throw;
  }
}

}  // namespace stage
