#include "daemon/service/service.h"

#include <algorithm>
#include <memory>

#include "core/base/escape.h"
#include "core/commands/sweep.h"
#include "core/lifecycle/hooks.h"
#include "core/lifecycle/last_sweep.h"
#include "daemon/watch/watcher.h"
#include "io/process/process.h"

namespace stage {
namespace {

constexpr std::chrono::milliseconds kSignalCheckInterval{500};
constexpr int kLongestPauseInIntervals = 20;
constexpr std::chrono::hours kPauseAfterFailedSweep{1};

// A tracked path that the daemon watches, with the settings under which it was tracked.
struct WatchedPath {
  Caller caller;
  Settings settings;
  Time tracked_since;
  WatchOptions options;
  std::optional<Watcher> watcher;
};

// The state of `stage daemon`: a watcher for each tracked path, and the time of the next sweep.
class Service {
 public:
  Service(Context& context, const ServiceRequest& request)
      : request_(request), started_(context.caller.now()) {
    context_ = new_context(context, context.caller, context.settings);
    history_.emplace(*context_);
  }

  // Returns whether there may be more to do at once.
  bool step() {
    context_->scheduler.check_stop();
    if (take_hangup()) reload();
    if (Scheduler::now() >= next_poll_) poll();
    bool has_worked = false;
    for (auto& [path, watched] : watched_) {
      if (!watched.watcher || !watched.watcher->has_work()) continue;
      watched.watcher->work(*new_context(*context_, watched.caller, watched.settings), *history_);
      has_worked = true;
    }
    if (is_sweep_due()) sweep_now();
    return has_worked;
  }

  Instant next_poll() const { return next_poll_; }

 private:
  // Each piece of work gets a context of its own, so that its buffers are freed when it ends.
  static std::unique_ptr<Context> new_context(Context& context, const Caller& caller,
                                              Settings settings) {
    return std::make_unique<Context>(caller, std::move(settings), context.scheduler,
                                     context.reporter, false);
  }

  void warn(const Error& error) const { context_->reporter.warn(with_remedy(error)); }

  void poll() {
    next_poll_ = Scheduler::now() + request_.interval;
    go_on_after(
        [&] {
          if (tracked_stamp_.needs_listing(stamp_of_tracked(*context_))) update_watched(false);
        },
        [&](const Error& error) { warn(error); });
    for (auto& [path, watched] : watched_) {
      if (watched.watcher) watched.watcher->poll(*context_, watched.settings);
    }
  }

  void reload() {
    request_.start_afresh();
    go_on_after(
        [&] {
          std::unique_ptr<Context> fresh =
              new_context(*context_, context_->caller, request_.read_settings());
          history_.emplace(*fresh);
          context_ = std::move(fresh);
          for (const std::string& warning : context_->settings.warnings)
            context_->reporter.warn(warning);
          update_watched(true);
          next_poll_ = {};
          context_->reporter.note("reloaded the settings");
        },
        [&](const Error& error) {
          context_->reporter.warn(std::string("keeping the old settings: ") + error.what());
        });
  }

  // Brings the watched paths into line with the tracked ones. A path whose settings cannot be read
  // goes on with the settings that it had.
  void update_watched(bool renews_all) {
    const auto take = [&](const Scope& scope) {
      for (const Tracked* tracked : scope.tracked) {
        const auto known = watched_.find(tracked->path);
        if (renews_all || known == watched_.end() || known->second.tracked_since != tracked->since)
          start_watching(scope.context, *tracked);
      }
      std::erase_if(watched_, [&](const auto& watched) {
        const bool is_gone =
            std::ranges::count(scope.all_tracked, watched.first, &Tracked::path) == 0;
        if (is_gone) context_->reporter.note(watched.first + " is no longer tracked");
        return is_gone;
      });
    };
    for_each_scope(*context_, take, [&](const Error& error) { warn(error); });
  }

  void start_watching(Context& its, const Tracked& tracked) {
    const bool is_new = !watched_.contains(tracked.path);
    WatchedPath& watched = watched_[tracked.path];
    watched.watcher.reset();
    watched.caller = its.caller;
    watched.settings = request_.deletes_at_once ? without_trash(its.settings) : its.settings;
    watched.tracked_since = tracked.since;
    watched.options = {.copy = CopyOptions{.to = its.settings.promote_to},
                       .intervals = PollIntervals{request_.interval,
                                                  request_.interval * kLongestPauseInIntervals}};
    watched.options.on_failure = [this, command = its.settings.notify](const Error& error) {
      if (!std::exchange(has_notified_, true))
        notify(*context_, command, "at-risk", error, error.path());
    };
    const Tier* destination = its.settings.find_tier(its.settings.promote_to);
    if (destination == nullptr) {
      return its.reporter.warn("not watching " + tracked.path +
                               ": it was tracked without the tier " + its.settings.promote_to +
                               "; run `stage track` on it again");
    }
    if (destination == its.tier_of(tracked.path)) return;
    watched.watcher.emplace(tracked.path, watched.options, std::max(started_, tracked.since));
    if (is_new) its.reporter.note("watching " + tracked.path);
  }

  void plan_sweep(Time last, bool has_failed) {
    const Duration every = request_.sweep_every;
    next_sweep_ = last + (has_failed ? std::min<Duration>(every, kPauseAfterFailedSweep) : every);
  }

  // Also reads the record of the last sweep, since cron or a daemon on another node may have swept.
  bool is_sweep_due() {
    const Time now = context_->caller.now();
    if (now < next_sweep_) return false;
    go_on_after(
        [&] {
          const std::optional<LastSweep> last = read_last_sweep(*context_);
          if (last && last->time <= now) plan_sweep(last->time, !last->failure.empty());
        },
        [&](const Error& error) { warn(error); });
    return now >= next_sweep_;
  }

  void sweep_now() {
    request_.start_afresh();
    history_.emplace(*context_);  // Its file is named after the day.
    tracked_stamp_.doubt();
    has_notified_ = false;
    const SweepReport report =
        sweep(*new_context(*context_, context_->caller, context_->settings), {});
    for (const std::string& line : report.lines) context_->reporter.note(line);
    const std::optional<Error> failure = report.failure();
    if (failure) warn(*failure);
    context_->reporter.note((failure ? "the sweep failed: " : "swept: ") +
                            count_of(report.steps.size(), "step") + " done");
    plan_sweep(context_->caller.now(), failure.has_value());
  }

  const ServiceRequest& request_;
  const Time started_;
  std::unique_ptr<Context> context_;
  std::optional<History> history_;
  std::map<std::string, WatchedPath> watched_;  // By path.
  StampWatch tracked_stamp_;
  Instant next_poll_;
  Time next_sweep_;
  bool has_notified_ = false;  // Of a failed copy, since the last sweep.
};

}  // namespace

void serve(Context& context, const ServiceRequest& request) {
  lower_priority();
  Service service(context, request);
  while (true) {
    if (service.step()) continue;
    context.scheduler.park(std::min(service.next_poll(), Scheduler::now() + kSignalCheckInterval));
  }
}

}  // namespace stage
