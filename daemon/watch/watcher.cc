#include "daemon/watch/watcher.h"

#include <algorithm>
#include <ranges>

#include "io/base/path.h"

namespace stage {
namespace {

// A file's time may lie this far behind our clock.
constexpr std::chrono::seconds kClockSlack{2};
// The daemon copies only runs that have changed within this time. Sweeps rescue the others.
constexpr std::chrono::days kLiveFor{1};

}  // namespace

Watcher::Watcher(const std::string& top, const WatchOptions& options, Time since)
    : top_(top), options_(options), since_(since - kClockSlack), poller_(top, options.intervals) {}

void Watcher::poll(Context& context, const Settings& settings) {
  for (const std::string& run : poller_.poll(context, settings)) make_due(run);
  std::erase_if(promoters_, [&](const auto& entry) { return !poller_.knows(entry.first); });
  for (auto& [run, promoter] : promoters_) {
    if (!promoter.is_retry_due()) continue;
    promoter.begin_retry();
    make_due(run);
  }
}

void Watcher::make_due(const std::string& run) {
  if (std::ranges::count(due_, run) == 0) due_.push_back(run);
}

RunPromoter& Watcher::promoter_of(const std::string& run) {
  return promoters_.try_emplace(run, run, options_, since_).first->second;
}

// The rules are read afresh, so that a rule which the user has changed drops nothing.
void Watcher::with_pass(Context& context, History& history, const std::string& run,
                        const std::function<void(RunPass&)>& body) const {
  bool could_read_all = true;
  const std::vector<Tracked> all = read_tracked_near(context, run, [&](const Error& error) {
    could_read_all = false;
    context.reporter.warn(error.what());
  });
  std::vector<const Tracked*> own;
  Time horizon = Time::min();
  if (!options_.copy.is_typed) {
    own.push_back(tracked_holding(all, run));
    if (own.front() == nullptr || own.front()->path != top_) return;
    horizon = context.caller.now() - kLiveFor;
  }
  const Scope scope(context, own, all, could_read_all);
  RunPass pass(scope, history, run, options_.copy, horizon,
               options_.copy.is_typed ? std::optional(since_) : std::nullopt);
  body(pass);
}

void Watcher::work(Context& context, History& history) {
  const std::string run = due_.front();
  due_.pop_front();
  RunPromoter& promoter = promoter_of(run);
  const auto follow = [&](RunPass& pass) {
    poller_.learn_from(pass.scan(), context.caller.now());
    if (promoter.follow(context, pass)) make_due(run);
  };
  go_on_after([&] { with_pass(context, history, run, follow); },
              [&](const Error& error) {
                context.reporter.warn("could not check the run " + run + ": " + error.what());
                promoter.note_failure();
              });
}

std::string Watcher::finish(Context& context, History& history, bool trainer_has_ended) {
  // A pass over the top leaves out the runs that are tracked by themselves, so add them.
  std::vector<std::string> runs{top_};
  for (const Tracked& tracked : read_tracked_near(context, top_)) {
    if (tracked.path != top_ && is_within(tracked.path, top_)) runs.push_back(tracked.path);
  }
  LastPromote last;
  for (const std::string& run : runs) {
    const auto finish = [&](RunPass& pass) {
      promoter_of(run).finish(context, pass, trainer_has_ended, last);
    };
    go_on_after([&] { with_pass(context, history, run, finish); },
                [&](const Error& error) { last.failures.push_back(error); });
  }
  for (const Error& error : last.failures | std::views::drop(1))
    context.reporter.warn(error.what());
  if (!last.failures.empty() && !last.path.empty())
    context.reporter.warn("the newest checkpoint that was saved is " + last.path);
  if (!last.failures.empty()) throw Error(last.failures.front());
  if (last.path.empty()) {
    throw last.unfinished.value_or(Error(Failure::kNotFound,
                                         top_ + " has no checkpoint of a known layout",
                                         "check that the trainer saves into this folder, or "
                                         "describe its checkpoints in the setting 'layouts'"));
  }
  const auto tidy_up = [](RunPass& pass) {
    pass.drop_copies();
    pass.empty_trash();
  };
  for (const std::string& run : runs) {
    context.update_records("drop the copies that no rule keeps",
                           [&] { with_pass(context, history, run, tidy_up); });
  }
  return last.path;
}

std::uint64_t Watcher::missed() const {
  std::uint64_t count = 0;
  for (const auto& entry : promoters_) count += entry.second.missed();
  return count;
}

Settings without_trash(Settings settings) {
  for (Tier& tier : settings.tiers) tier.keep_trash = {};
  return settings;
}

}  // namespace stage
