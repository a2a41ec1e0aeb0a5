#include "daemon/follower.h"

#include <algorithm>

#include "core/lifecycle/verdicts.h"
#include "core/settings/units.h"
#include "io/path.h"
#include "io/tasks.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kLongestRetryPause{15};
constexpr std::chrono::hours kEmptyingInterval{1};

// A folder that is saved over may also hold a log, whose growth makes no new checkpoint.
std::uint64_t state_of(const Holding& holding) {
  const Checkpoint& checkpoint = holding.checkpoint;
  return hash(checkpoint.path).low + (checkpoint.save->is_overwritten_in_place
                                          ? checkpoint.position.saved.time_since_epoch().count()
                                          : holding.usage.fingerprint);
}

// It will be renamed when it is finished, and may pass for a whole model before that.
bool is_temporary(const Save& save) {
  return save.name.starts_with("tmp-") || save.name.ends_with(".tmp") ||
         name_of(save.folder).starts_with("tmp-checkpoint");
}

std::vector<const Holding*> saves_newest_first(const Series& series) {
  std::vector<const Holding*> saves;
  for (const Holding& holding : series.holdings) {
    const std::optional<Save>& save = holding.checkpoint.save;
    if (series.is_judged && save && !is_temporary(*save)) saves.push_back(&holding);
  }
  std::ranges::sort(saves, [&](const Holding* a, const Holding* b) {
    return is_newer(a->checkpoint.position, b->checkpoint.position,
                    series.order.value_or(Order::kStep));
  });
  return saves;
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
          holding.checkpoint.path + " is not whole: " + holding.checkpoint.inspection->why,
          "see what the run has with: stage ls"};
}

// For a run that has no save to promote.
std::string newest_copy(Survey& survey) {
  const Holding* newest = nullptr;
  const Holding* unfinished = nullptr;
  for (const Series& series : survey.series()) {
    for (const Holding& holding : series.holdings) {
      if (!series.is_judged) continue;
      if (!is_complete(holding)) {
        unfinished = &holding;
      } else if (newest == nullptr ||
                 holding.checkpoint.position.saved > newest->checkpoint.position.saved) {
        newest = &holding;
      }
    }
  }
  if (newest != nullptr) return newest->checkpoint.path;
  if (unfinished != nullptr) throw not_whole(*unfinished);
  throw Error(Failure::kNotFound, survey.tracked().path + " has no checkpoint of a known layout",
              "check that the trainer saves there, or describe its layout in the settings");
}

}  // namespace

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
  const auto is_open = [&](const Holding* save) {
    return !promoted_.contains(state_of(*save)) && !failed_.contains(state_of(*save));
  };
  for (const Series& series : survey.series()) {
    const std::vector<const Holding*> saves = saves_newest_first(series);
    for (const Holding* save : foremost(saves)) {
      if (is_open(save)) first.push_back({&series, save});
    }
    for (const Holding* save : saves) {
      present.insert(state_of(*save));
      if (others.empty() && is_complete(*save) && save->verdict.keep && is_open(save) &&
          save->checkpoint.position.saved >= since_)
        others.push_back({&series, save});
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
    go_on_after([&] { promote(context, round, choice, false); },
                [&](const Error& error) {
                  failed_.insert(state_of(*choice.holding));
                  note_failure();
                  if (!context.disk.status_of(choice.holding->paths.front()))
                    return;  // It is a miss.
                  context.reporter.warn("could not promote " + choice.holding->checkpoint.path +
                                        ": " + error.what() + "; " + error.remedy());
                });
  }
  if (choices.empty() && !retry_at_) retry_pause_ = {};
  return !choices.empty();
}

Outcome Follower::promote(Context& context, Round& round, Choice choice, bool is_last) {
  const Checkpoint& checkpoint = choice.holding->checkpoint;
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
  promoted_.insert(state_of(*choice.holding));
  if (outcome.action == Action::kNone) return outcome;
  context.reporter.note("promoted " + checkpoint.path + " to " + outcome.item + " (" +
                        format_size(outcome.bytes_total) + ")");
  if (options_.on_promoted) options_.on_promoted(outcome);
  return outcome;
}

std::string Follower::finish(Context& context, Round& round, bool trainer_has_ended) {
  misses_.look(context);
  round.drop_copies();
  std::vector<Error> failures;
  std::string path;
  Time newest = Time::min();
  for (const Series& series : round.survey().series()) {
    const std::vector<const Holding*> saves = saves_newest_first(series);
    if (saves.empty()) continue;
    const Checkpoint& last = saves.front()->checkpoint;
    const bool is_unknown = last.inspection->state == CheckpointState::kUnknown;
    std::vector<const Holding*> chosen = foremost(saves);
    if (chosen.empty() && is_unknown) chosen = {saves.front()};  // As `promote` does.
    for (const Holding* save : chosen) {
      const auto copy = [&] {
        const Outcome outcome = promote(context, round, {&series, save}, true);
        if (save != chosen.front() || save->checkpoint.position.saved < newest) return;
        newest = save->checkpoint.position.saved;
        path = outcome.path;
      };
      go_on_after(copy, [&](const Error& error) { failures.push_back(error); });
    }
    if (is_complete(*saves.front()) || std::ranges::count(chosen, saves.front()) > 0) continue;
    if (trainer_has_ended && !is_unknown && saves.front()->usage.last_change >= since_) {
      failures.push_back(not_whole(*saves.front()));
    } else {
      warn_of_passing_over(context, last, fault_of(*last.inspection));
    }
  }
  if (round.first_problem()) failures.push_back(*round.first_problem());
  for (std::size_t i = 1; i < failures.size(); ++i) context.reporter.warn(failures[i].what());
  if (!failures.empty()) throw Error(failures.front());
  return path.empty() ? newest_copy(round.survey()) : path;
}

}  // namespace stage
