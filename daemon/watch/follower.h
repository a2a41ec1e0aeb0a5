#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/watch/missed_saves.h"
#include "daemon/watch/promote_hook.h"
#include "daemon/watch/run_pass.h"
#include "daemon/watch/run_poller.h"

namespace stage {

struct WatchOptions {
  CopyOptions copy;
  PollIntervals intervals;
  // Optional. Called for each checkpoint that is copied.
  std::function<void(const PromotedSave&)> on_promoted;
  // Optional. Called for a checkpoint that could not be copied, and will be tried again.
  std::function<void(const Error&)> on_failure;
  // Optional. Once it returns true, no further copy is begun before the last promote.
  std::function<bool()> is_ending;
};

// The result of the last promote, which follows the end of the trainer, over all runs.
struct LastPromote {
  // Makes `copy` the result, unless a copy of a later save has been offered.
  void offer(const std::string& copy, Time its_save);

  std::string path;  // The copy of the newest save.
  Time saved = Time::min();
  std::vector<Error> failures;
  std::optional<Error> unfinished;  // The error to report if there is no copy at all.
};

// Chooses which saves of one run to promote, pass after pass. It remembers only the saves that
// still exist, so its memory does not grow with the run.
class RunPromoter {
 public:
  // Of what was saved before `since`, only the newest and the best are promoted.
  RunPromoter(const std::string& run, const WatchOptions& options, Time since);

  // Promotes the newest and the best save, or if those are done, one other save that the rules
  // keep. Warns of failures. Returns whether it tried any, in which case another pass is due.
  bool follow(Context& context, RunPass& pass);

  // Promotes the newest and the best. With `trainer_has_ended`, a last save that is not whole is a
  // failure too.
  void finish(Context& context, RunPass& pass, bool trainer_has_ended, LastPromote& last);

  // Schedules a retry, after a pause that doubles with each failure.
  void note_failure();
  bool is_retry_due() const { return retry_at_ && *retry_at_ <= Scheduler::now(); }
  void begin_retry();

  std::uint64_t missed() const { return missed_.count(); }

 private:
  struct Choice {
    const Series* series;
    const SeriesEntry* entry;
    std::uint64_t state = 0;
  };

  std::vector<Choice> choose(Survey& scan);
  Outcome promote(Context& context, RunPass& pass, Choice choice, bool is_last);
  void finish(Context& context, RunPass& pass, const Series& series, bool trainer_has_ended,
              LastPromote& last);

  const WatchOptions& options_;
  const Time since_;
  MissedSaves missed_;
  std::set<std::uint64_t> promoted_;  // This and failed_ hold results of state_of().
  std::set<std::uint64_t> failed_;
  std::optional<Instant> retry_at_;
  Duration retry_pause_{};
  Instant next_emptying_;
};

}  // namespace stage
