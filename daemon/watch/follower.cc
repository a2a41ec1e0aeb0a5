#include "daemon/watch/follower.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/formats/container.h"
#include "core/items/tree_state.h"
#include "core/runs/logs.h"
#include "io/base/path.h"
#include "io/engine/tasks.h"
#include "policies/name_numbers.h"
#include "policies/rollback.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kLongestRetryPause{15};
constexpr std::chrono::hours kEmptyingInterval{1};

// A hash that changes when the save is worth another copy. Logs do not count, and in a folder that
// is saved over only container files do, since the trainer writes much else there.
std::uint64_t state_of(const Snapshot& snapshot, const SeriesEntry& entry) {
  const Checkpoint& checkpoint = *entry.checkpoint;
  Fingerprint files;
  for (const std::string& member : entry.paths) {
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

// Whether the trainer will rename the save when it is finished. Before that it may already pass for
// a whole model.
bool is_temporary(const FoundCheckpoint& save) {
  return has_temporary_mark(save.name) || name_of(save.folder).starts_with("tmp-checkpoint");
}

// The saves of a judged series, by step, or by time if the run has been rewound during the watch.
std::vector<const SeriesEntry*> saves_newest_first(const Series& series, Time since) {
  std::vector<const SeriesEntry*> saves;
  for (const SeriesEntry& entry : series.entries) {
    const std::optional<FoundCheckpoint>& save = entry.checkpoint->save;
    if (series.is_judged && save && !is_temporary(*save)) saves.push_back(&entry);
  }
  const auto sort = [&](Order order) {
    const std::vector<const SeriesEntry*> unsorted = std::exchange(saves, {});
    Checkpoints checkpoints;
    for (const SeriesEntry* save : unsorted) checkpoints.push_back(save->checkpoint);
    for (const std::size_t i : newest_first(checkpoints, order)) saves.push_back(unsorted[i]);
  };
  sort(series.order.value_or(Order::kStep));
  std::vector<Position> by_step;
  for (const SeriesEntry* save : saves) by_step.push_back(save->checkpoint->position);
  if (!series.order && is_rewound(by_step, since)) sort(Order::kTime);
  return saves;
}

// Picks the newest complete save, the newest that resumes and the best, as far as the rules keep
// them.
std::vector<const SeriesEntry*> most_urgent(std::vector<const SeriesEntry*> saves) {
  std::erase_if(saves, [](const SeriesEntry* save) { return !is_complete(*save); });
  const SeriesEntry* newest = saves.empty() ? nullptr : saves.front();
  std::erase_if(saves, [&](const SeriesEntry* save) {
    return !save->verdict.keep || (!save->verdict.is_essential && save != newest);
  });
  return saves;
}

Error not_whole(const Series& series, const SeriesEntry& entry) {
  return {
      Failure::kDamaged,
      entry.checkpoint->path + " is incomplete or damaged: " + entry.checkpoint->inspection->why(),
      "find the checkpoint to resume from with: stage latest " + shell_quote(series.run().path)};
}

// For a series that has no save to promote: offers its existing copies as the result.
void offer_copies(const Series& series, LastPromote& last) {
  for (const SeriesEntry& entry : series.entries) {
    if (!is_complete(entry)) {
      last.unfinished = not_whole(series, entry);
    } else if (!entry.checkpoint->save && entry.verdict.keep) {
      last.offer(entry.checkpoint->path, entry.checkpoint->position.saved);
    }
  }
}

}  // namespace

void LastPromote::offer(const std::string& copy, Time its_save) {
  if (its_save < saved) return;
  saved = its_save;
  path = copy;
}

RunPromoter::RunPromoter(const std::string& run, const WatchOptions& options, Time since)
    : options_(options), since_(since), missed_(run) {}

void RunPromoter::note_failure() {
  if (retry_at_) return;
  const Duration shortest = options_.intervals.interval;
  retry_pause_ = std::max(shortest, std::min<Duration>(retry_pause_ * 2, kLongestRetryPause));
  retry_at_ = Scheduler::now() + retry_pause_;
}

void RunPromoter::begin_retry() {
  failed_.clear();
  retry_at_.reset();
}

std::vector<RunPromoter::Choice> RunPromoter::choose(Survey& scan) {
  std::set<std::uint64_t> present;
  std::vector<Choice> first;
  std::vector<Choice> others;
  for (const Series& series : scan.series()) {
    const std::vector<const SeriesEntry*> saves = saves_newest_first(series, since_);
    const std::vector<const SeriesEntry*> urgent = most_urgent(saves);
    for (const SeriesEntry* save : saves) {
      const Choice choice{&series, save, state_of(scan.snapshot(), *save)};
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

bool RunPromoter::follow(Context& context, RunPass& pass) {
  missed_.look(context);
  pass.drop_copies();
  if (Scheduler::now() >= next_emptying_) {
    next_emptying_ = Scheduler::now() + kEmptyingInterval;
    pass.empty_trash();
  }
  const std::vector<Choice> choices = choose(pass.scan());
  for (const Choice choice : choices) {
    if (options_.is_ending && options_.is_ending()) break;
    go_on_after([&] { promote(context, pass, choice, false); },
                [&](const Error& error) {
                  failed_.insert(choice.state);
                  note_failure();
                  const bool is_miss = !context.disk.status_of(choice.entry->paths.front());
                  if (is_miss) return;
                  const std::string& path = choice.entry->checkpoint->path;
                  const Error failure = error.as_cause_of("could not promote " + path).about(path);
                  context.reporter.warn(with_remedy(failure));
                  if (options_.on_failure) options_.on_failure(failure);
                });
  }
  if (choices.empty() && !retry_at_) retry_pause_ = {};
  return !choices.empty();
}

Outcome RunPromoter::promote(Context& context, RunPass& pass, Choice choice, bool is_last) {
  const Checkpoint& checkpoint = *choice.entry->checkpoint;
  Outcome outcome;
  missed_.set_waiting(*checkpoint.save, false);
  try {
    // Whole saves may come and go while one is copied.
    const Ticker ticker(context.scheduler, options_.intervals.interval,
                        [&] { missed_.look(context); });
    outcome = pass.promote(*choice.series, *choice.entry, is_last);
  } catch (const Error&) {
    missed_.set_waiting(*checkpoint.save, true);
    throw;
  }
  promoted_.insert(choice.state);
  if (outcome.action == Action::kNone) return outcome;
  context.reporter.note("promoted " + checkpoint.path + " to " + outcome.item + " (" +
                        format_size(outcome.bytes_total) + ")");
  if (options_.on_promoted)
    options_.on_promoted(
        {outcome.item, outcome.path, choice.series->run().path, checkpoint.position.step});
  return outcome;
}

void RunPromoter::finish(Context& context, RunPass& pass, bool trainer_has_ended,
                         LastPromote& last) {
  missed_.look(context);
  pass.drop_copies();
  for (const Series& series : pass.scan().series()) {
    if (series.is_judged) finish(context, pass, series, trainer_has_ended, last);
  }
  if (pass.first_problem()) last.failures.push_back(*pass.first_problem());
}

void RunPromoter::finish(Context& context, RunPass& pass, const Series& series,
                         bool trainer_has_ended, LastPromote& last) {
  const std::vector<const SeriesEntry*> saves = saves_newest_first(series, since_);
  if (saves.empty()) {
    const auto is_from_before = [&](const SeriesEntry& one) {
      return one.checkpoint->is_copy && one.checkpoint->position.saved < since_;
    };
    if (std::ranges::all_of(series.entries, is_from_before)) {
      context.reporter.warn(series.run().path +
                            " holds no checkpoint, though it has copies from earlier; check that "
                            "the trainer saves into this folder");
    }
    return offer_copies(series, last);
  }
  const SeriesEntry& newest = *saves.front();
  const Inspection& inspection = *newest.checkpoint->inspection;
  const bool is_unknown = inspection.state == CheckpointState::kUnknown;
  std::vector<const SeriesEntry*> chosen = most_urgent(saves);
  if (chosen.empty() && is_unknown) chosen = {&newest};  // As `promote` does.
  if (chosen.empty()) offer_copies(series, last);
  for (const SeriesEntry* save : chosen) {
    const auto copy = [&] {
      const Outcome outcome = promote(context, pass, {&series, save}, true);
      if (save == chosen.front()) last.offer(outcome.path, save->checkpoint->position.saved);
    };
    go_on_after(copy, [&](const Error& error) { last.failures.push_back(error); });
  }
  if (std::ranges::count(chosen, &newest) > 0) return;
  if (is_complete(newest)) {
    context.reporter.warn(newest.checkpoint->path +
                          " was not promoted, because a higher step already has a copy; if this is "
                          "a new run, use: stage forget " +
                          shell_quote(series.run().path));
  } else if (trainer_has_ended && !is_unknown && newest.usage.last_change >= since_) {
    last.failures.push_back(not_whole(series, newest));
  } else {
    warn_of_passing_over(context, *newest.checkpoint, fault_of(inspection));
  }
}

}  // namespace stage
