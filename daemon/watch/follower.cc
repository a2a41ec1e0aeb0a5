#include "daemon/watch/follower.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/formats/container.h"
#include "core/items/tree_state.h"
#include "core/lifecycle/verdicts.h"
#include "core/runs/logs.h"
#include "io/base/path.h"
#include "io/engine/tasks.h"
#include "policies/name_numbers.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kLongestRetryPause{15};
constexpr std::chrono::hours kEmptyingInterval{1};

// Differs once the save is worth another copy. A log's growth makes no new checkpoint, nor does all
// else that a trainer writes into a folder which it saves over.
std::uint64_t state_of(const Snapshot& snapshot, const Holding& holding) {
  const Checkpoint& checkpoint = *holding.checkpoint;
  Fingerprint files;
  for (const std::string& member : holding.paths) {
    snapshot.for_each_leaf(member, [&](const std::string& path, const Snapshot::Node& node) {
      const bool counts = checkpoint.save->is_numbered()
                              ? !is_log(relative_to(path, member))
                              : path == member || may_be_container(node.name);
      if (counts) files.add(path, node.stamp);
    });
  }
  return files.value() + hash(checkpoint.path).low +
         checkpoint.position.saved.time_since_epoch().count();
}

// It will be renamed when it is finished, and may pass for a whole model before that.
bool is_temporary(const Save& save) {
  return has_temporary_mark(save.name) || name_of(save.folder).starts_with("tmp-checkpoint");
}

// Whether a trainer has saved a lower step since `since`, behind a higher one of an earlier
// attempt.
bool is_rewound(const std::vector<const Holding*>& by_step, Time since) {
  return std::ranges::any_of(by_step, [&](const Holding* save) {
    const Position& lower = save->checkpoint->position;
    const Position& highest = by_step.front()->checkpoint->position;
    return lower.key().is_set() && lower.saved >= since &&
           (highest.saved < since || contradicts(lower, highest));
  });
}

std::vector<const Holding*> saves_newest_first(const Series& series, Time since) {
  std::vector<const Holding*> saves;
  for (const Holding& holding : series.holdings) {
    const std::optional<Save>& save = holding.checkpoint->save;
    if (series.is_judged && save && !is_temporary(*save)) saves.push_back(&holding);
  }
  saves = sorted_newest_first(saves, series.order.value_or(Order::kStep));
  return !series.order && is_rewound(saves, since) ? sorted_newest_first(saves, Order::kTime)
                                                   : saves;
}

// The newest complete save, then the newest that resumes and the best, if the rules keep them.
std::vector<const Holding*> foremost(std::vector<const Holding*> saves) {
  std::erase_if(saves, [](const Holding* save) { return !is_complete(*save); });
  const Holding* newest = saves.empty() ? nullptr : saves.front();
  std::erase_if(saves, [&](const Holding* save) {
    return !save->verdict.keep || (!save->verdict.is_essential && save != newest);
  });
  return saves;
}

Error not_whole(const Holding& holding) {
  return {Failure::kDamaged,
          holding.checkpoint->path + " is not whole: " + holding.checkpoint->inspection->why(),
          "see what the run has with: stage ls"};
}

// For a series that has no save to promote.
void offer_copies(const Series& series, LastPromote& last) {
  for (const Holding& holding : series.holdings) {
    if (!is_complete(holding)) {
      last.unfinished = not_whole(holding);
    } else if (!holding.checkpoint->save && holding.verdict.keep) {
      last.offer(holding.checkpoint->path, holding.checkpoint->position.saved);
    }
  }
}

}  // namespace

void LastPromote::offer(const std::string& copy, Time its_save) {
  if (its_save < saved) return;
  saved = its_save;
  path = copy;
}

Follower::Follower(const std::string& run, const WatchOptions& options, Time since)
    : options_(options), since_(since), misses_(run) {}

void Follower::note_failure() {
  if (retry_at_) return;
  const Duration shortest = options_.pace.interval;
  retry_pause_ = std::max(shortest, std::min<Duration>(retry_pause_ * 2, kLongestRetryPause));
  retry_at_ = Scheduler::now() + retry_pause_;
}

void Follower::begin_retry() {
  failed_.clear();
  retry_at_.reset();
}

std::vector<Follower::Choice> Follower::choose(Survey& survey) {
  std::set<std::uint64_t> present;
  std::vector<Choice> first;
  std::vector<Choice> others;
  for (const Series& series : survey.series()) {
    const std::vector<const Holding*> saves = saves_newest_first(series, since_);
    const std::vector<const Holding*> urgent = foremost(saves);
    for (const Holding* save : saves) {
      const Choice choice{&series, save, state_of(survey.snapshot(), *save)};
      present.insert(choice.state);
      if (promoted_.contains(choice.state) || failed_.contains(choice.state)) continue;
      if (std::ranges::count(urgent, save) > 0) {
        first.push_back(choice);
      } else if (others.empty() && is_complete(*save) && save->verdict.keep &&
                 save->checkpoint->position.saved >= since_) {
        others.push_back(choice);
      }
    }
  }
  for (std::set<std::uint64_t>* states : {&promoted_, &failed_})
    std::erase_if(*states, [&](std::uint64_t state) { return !present.contains(state); });
  return first.empty() ? others : first;
}

bool Follower::follow(Context& context, Round& round) {
  misses_.look(context);
  round.drop_copies();
  if (Scheduler::now() >= next_emptying_) {
    next_emptying_ = Scheduler::now() + kEmptyingInterval;
    round.empty_trash();
  }
  const std::vector<Choice> choices = choose(round.survey());
  for (const Choice choice : choices) {
    if (options_.is_ending && options_.is_ending()) break;
    go_on_after([&] { promote(context, round, choice, false); },
                [&](const Error& error) {
                  failed_.insert(choice.state);
                  note_failure();
                  const bool is_miss = !context.disk.status_of(choice.holding->paths.front());
                  if (is_miss) return;
                  context.reporter.warn("could not promote " + choice.holding->checkpoint->path +
                                        ": " + error.what() + "; " + error.remedy());
                });
  }
  if (choices.empty() && !retry_at_) retry_pause_ = {};
  return !choices.empty();
}

Outcome Follower::promote(Context& context, Round& round, Choice choice, bool is_last) {
  const Checkpoint& checkpoint = *choice.holding->checkpoint;
  Outcome outcome;
  misses_.await(*checkpoint.save, false);
  try {
    // Whole saves may come and go while one is copied.
    const Ticker ticker(context.scheduler, options_.pace.interval, [&] { misses_.look(context); });
    outcome = round.promote(*choice.series, *choice.holding, is_last);
  } catch (const Error&) {
    misses_.await(*checkpoint.save, true);
    throw;
  }
  promoted_.insert(choice.state);
  if (outcome.action == Action::kNone) return outcome;
  context.reporter.note("promoted " + checkpoint.path + " to " + outcome.item + " (" +
                        format_size(outcome.bytes_total) + ")");
  if (options_.on_promoted) options_.on_promoted(outcome);
  return outcome;
}

void Follower::finish(Context& context, Round& round, bool trainer_has_ended, LastPromote& last) {
  misses_.look(context);
  round.drop_copies();
  for (const Series& series : round.survey().series()) {
    if (series.is_judged) finish(context, round, series, trainer_has_ended, last);
  }
  if (round.first_problem()) last.failures.push_back(*round.first_problem());
}

void Follower::finish(Context& context, Round& round, const Series& series, bool trainer_has_ended,
                      LastPromote& last) {
  const std::vector<const Holding*> saves = saves_newest_first(series, since_);
  if (saves.empty()) {
    const auto is_from_before = [&](const Holding& one) {
      return one.checkpoint->is_copy && one.checkpoint->position.saved < since_;
    };
    if (std::ranges::all_of(series.holdings, is_from_before)) {
      context.reporter.warn(series.run().path + " holds no checkpoint; it has only earlier copies");
    }
    return offer_copies(series, last);
  }
  const Holding& newest = *saves.front();
  const Inspection& inspection = *newest.checkpoint->inspection;
  const bool is_unknown = inspection.state == CheckpointState::kUnknown;
  std::vector<const Holding*> chosen = foremost(saves);
  if (chosen.empty() && is_unknown) chosen = {&newest};  // As `promote` does.
  if (chosen.empty()) offer_copies(series, last);
  for (const Holding* save : chosen) {
    const auto copy = [&] {
      const Outcome outcome = promote(context, round, {&series, save}, true);
      if (save == chosen.front()) last.offer(outcome.path, save->checkpoint->position.saved);
    };
    go_on_after(copy, [&](const Error& error) { last.failures.push_back(error); });
  }
  if (std::ranges::count(chosen, &newest) > 0) return;
  if (is_complete(newest)) {
    context.reporter.warn(newest.checkpoint->path +
                          " is not promoted, since the rules prefer the copy of a higher step; if "
                          "it is a new run, say: stage forget " +
                          shell_quote(series.run().path));
  } else if (trainer_has_ended && !is_unknown && newest.usage.last_change >= since_) {
    last.failures.push_back(not_whole(newest));
  } else {
    warn_of_passing_over(context, *newest.checkpoint, fault_of(inspection));
  }
}

}  // namespace stage
