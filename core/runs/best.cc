#include "core/runs/best.h"

#include <algorithm>
#include <limits>
#include <set>
#include <vector>

#include "core/base/text.h"
#include "io/base/error.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// Trainer takes "loss" for its "eval_loss", and so do we.
std::optional<std::string> recorded_name(const std::set<std::string>& recorded,
                                         const std::string& metric) {
  for (const std::string& name : {"eval_" + metric, metric}) {
    if (recorded.contains(name)) return name;
  }
  return std::nullopt;
}

bool is_trainers_own(const BestRule& rule, const Inspection& newest) {
  return (!rule.metric || recorded_name({newest.metric}, *rule.metric)) &&
         (!rule.mode || rule.mode == newest.mode);
}

Checkpoint& named_best(Context& context, LocatedRun& index, const Checkpoints& candidates,
                       const Checkpoint& newest, const std::string& name) {
  const auto found = std::ranges::find(candidates, name, &Checkpoint::name);
  if (found != candidates.end()) return **found;
  index.add_teammates_copies();
  for (Checkpoint* copy : index.copies()) {
    if (copy->name != name || !index.inspect(*copy).resumable) continue;
    context.reporter.warn("the best checkpoint, " + name + ", is gone from " + index.path() +
                          "; taking its copy " + copy->path);
    return *copy;
  }
  throw Error(
      Failure::kNotFound,
      newest.path + " names " + name + " as the best checkpoint, but that checkpoint is gone",
      "choose another checkpoint with --step");
}

// The index in `complete` of the one with the best finite value.
std::optional<std::size_t> best_by(const Checkpoints& complete, const std::string& metric,
                                   MetricMode mode) {
  std::vector<double> values;
  for (const Checkpoint* checkpoint : complete) {
    const auto& metrics = checkpoint->inspection->metrics;
    values.push_back(metrics.contains(metric) ? metrics.at(metric)
                                              : std::numeric_limits<double>::quiet_NaN());
  }
  return best_of(values, mode);
}

std::string default_metric(const Checkpoints& complete) {
  for (const Checkpoint* checkpoint : complete) {
    if (const auto headline = headline_metric(*checkpoint->inspection)) return headline->first;
  }
  return {};
}

// Fills in `score`, and returns the checkpoint that has its value, if any. `newest` may be null.
Checkpoint* find_score(Checkpoints complete, const Checkpoint* newest, const BestRule& rule,
                       RunScore& score) {
  const MetricChoice choice = choose_metric(complete, rule);
  score.metric = choice.metric.value_or("");
  score.mode = choice.mode;
  score.recorded = choice.recorded;
  if (newest != nullptr && newest->inspection->best && is_trainers_own(rule, *newest->inspection)) {
    const std::string name = *newest->inspection->best;
    const auto is_another = [&](const Checkpoint* one) { return one->name != name; };
    if (std::ranges::all_of(complete, is_another)) score.lost_best = name;
    if (score.lost_best.empty()) std::erase_if(complete, is_another);
  }
  const std::optional<std::size_t> best =
      choice.mode ? best_by(complete, score.metric, *choice.mode) : std::nullopt;
  if (!best) return nullptr;
  Checkpoint* checkpoint = complete[*best];
  score.value = checkpoint->inspection->metrics.at(score.metric);
  score.checkpoint = checkpoint->item ? checkpoint->item->path() : checkpoint->path;
  return checkpoint;
}

}  // namespace

MetricChoice choose_metric(const Checkpoints& complete, const BestRule& rule) {
  std::set<std::string> recorded;
  for (const Checkpoint* checkpoint : complete) {
    for (const auto& metric : checkpoint->inspection->metrics) recorded.insert(metric.first);
  }
  MetricChoice result{{recorded.begin(), recorded.end()},
                      recorded_name(recorded, rule.metric.value_or(default_metric(complete)))};
  if (!result.metric) return result;
  result.mode = rule.mode;
  for (const Checkpoint* checkpoint : complete) {
    if (!result.mode && checkpoint->inspection->metric == result.metric)
      result.mode = checkpoint->inspection->mode;
  }
  if (!result.mode) result.mode = mode_by_name(*result.metric);
  return result;
}

RunScore score_of(LocatedRun& run, const BestRule& rule) {
  run.add_owners_copies();
  Checkpoints complete = run.own_and_copies();
  run.skim_all(complete);
  // Only the checkpoints that decide the score are inspected in full. If one fails, it drops out.
  const auto holds_up = [&](Checkpoint* one) {
    return one == nullptr || run.inspect(*one, Reading::kNone).is_complete();
  };
  for (;;) {
    std::erase_if(complete, [](const Checkpoint* one) { return !one->inspection->is_complete(); });
    const auto last = std::ranges::find(complete, false, &Checkpoint::is_final);
    Checkpoint* newest = last != complete.end() ? *last : nullptr;
    if (!holds_up(newest)) continue;
    RunScore score{run.path(), !complete.empty()};
    if (holds_up(find_score(complete, newest, rule, score))) return score;
  }
}

Checkpoint& choose_best(Context& context, LocatedRun& index, const Checkpoints& candidates,
                        Checkpoint& newest, const BestRule& rule) {
  const Inspection& last = index.inspect(newest);
  if (last.best && is_trainers_own(rule, last))
    return named_best(context, index, candidates, newest, *last.best);

  index.inspect_all(candidates);
  Checkpoints complete = candidates;
  std::erase_if(complete, [](const Checkpoint* c) {
    return c->inspection->state != CheckpointState::kComplete;
  });
  const auto the_newest = [&](const std::string& why) -> Checkpoint& {
    context.reporter.warn(index.path() + " " + why + "; taking the newest checkpoint");
    return newest;
  };
  const auto [choices, metric, mode] = choose_metric(complete, rule);
  const auto is_named_so = [](const Checkpoint* one) { return has_word(one->name, {"best"}); };
  if (choices.empty() && std::ranges::count_if(complete, is_named_so) == 1)
    return **std::ranges::find_if(complete, is_named_so);
  if (choices.empty()) return the_newest("records no metric");
  if (!metric && !rule.metric)
    return the_newest("does not say which metric decides (--metric takes " + join_list(choices) +
                      ")");
  if (!metric)
    throw Error(Failure::kUsage, index.path() + " records no " + *rule.metric,
                suggest(*rule.metric, choices));

  if (!mode) {
    throw Error(Failure::kUsage,
                "cannot tell whether a lower or a higher " + *metric + " is better",
                "add --mode min or --mode max");
  }
  const std::optional<std::size_t> best = best_by(complete, *metric, *mode);
  return best ? *complete[*best] : the_newest("records no finite " + *metric);
}

}  // namespace stage
