#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/watch/misses.h"
#include "daemon/watch/round.h"
#include "daemon/watch/run_poller.h"

namespace stage {

struct WatchOptions {
  CopyOptions copy;
  Pace pace;
  // Optional. Called for each checkpoint that is copied.
  std::function<void(const Outcome&)> on_promoted;
  // Optional. Once it says so, no further copy is begun before the last promote.
  std::function<bool()> is_ending;
};

// What the last promote has come to, over all runs.
struct LastPromote {
  void offer(const std::string& copy, Time its_save);

  std::string path;  // Of the newest save's copy.
  Time saved = Time::min();
  std::vector<Error> failures;
  std::optional<Error> unfinished;  // The failure, if there is no copy at all.
};

// Chooses what to promote of one run, round by round. It remembers only the saves that are there.
class Follower {
 public:
  // Of what was saved before `since`, only the newest and the best are promoted.
  Follower(const std::string& run, const WatchOptions& options, Time since);

  // Promotes the newest and the best; or if those are done, one other that the rules keep. Warns
  // of what fails. Returns whether it tried any, so that another round is due.
  bool follow(Context& context, Round& round);

  // Promotes the newest and the best. With `trainer_has_ended`, a last save that is not whole is a
  // failure too.
  void finish(Context& context, Round& round, bool trainer_has_ended, LastPromote& last);

  // What failed is tried again, after a pause that doubles.
  void note_failure();
  bool is_retry_due() const { return retry_at_ && *retry_at_ <= Scheduler::now(); }
  void begin_retry();

  std::uint64_t missed() const { return misses_.count(); }

 private:
  struct Choice {
    const Series* series;
    const Holding* holding;
    std::uint64_t state = 0;
  };

  std::vector<Choice> choose(Survey& survey);
  Outcome promote(Context& context, Round& round, Choice choice, bool is_last);
  void finish(Context& context, Round& round, const Series& series, bool trainer_has_ended,
              LastPromote& last);

  const WatchOptions& options_;
  const Time since_;
  Misses misses_;
  std::set<std::uint64_t> promoted_;  // Both hold states of saves.
  std::set<std::uint64_t> failed_;
  std::optional<Instant> retry_at_;
  Duration retry_pause_{};
  Instant next_emptying_;
};

}  // namespace stage
