#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "daemon/watch/follower.h"

namespace stage {

// Promotes the checkpoints of the runs under one path as they are saved, in steps that the caller
// paces. It holds no Context, so that an idle daemon holds no buffers.
class Watcher {
 public:
  // `options` must outlive this.
  Watcher(const std::string& top, const WatchOptions& options, Time since);

  void poll(Context& context, const Settings& settings);
  bool has_work() const { return !due_.empty(); }

  // Makes a pass over the run whose turn it is. Warns of failures, and throws only on a request to
  // stop. Requires: has_work().
  void work(Context& context, History& history);

  // Makes the last promote for all runs. Returns the path of the newest save's copy, or throws.
  std::string finish(Context& context, History& history, bool trainer_has_ended);

  std::uint64_t missed() const;

 private:
  void make_due(const std::string& run);
  void with_pass(Context& context, History& history, const std::string& run,
                 const std::function<void(RunPass&)>& body) const;
  RunPromoter& promoter_of(const std::string& run);

  const std::string top_;
  const WatchOptions& options_;
  const Time since_;
  RunPoller poller_;
  std::map<std::string, RunPromoter> promoters_;  // By run.
  std::deque<std::string> due_;
};

// For --now: the same settings, but what the rules drop is deleted at once.
Settings without_trash(Settings settings);

}  // namespace stage
