#include "core/lifecycle/verdicts.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/runs/best.h"
#include "io/base/path.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

class Judgement {
 public:
  Judgement(Context& context, Holds& holds, const Survey& survey, Series& series)
      : context_(context),
        holds_(holds),
        survey_(survey),
        series_(series),
        all_(series.holdings),
        rules_(survey.tracked().rules) {}

  bool run() {
    inspect();
    doubt_the_thinned();
    find_stripped();
    gather_facts();
    std::vector<Verdict> verdicts = judge(facts_, rules_, context_.caller.now());
    if (std::ranges::any_of(verdicts, [](const Verdict& verdict) { return !verdict.keep; })) {
      hold_what_links_name();
      hold_items_with_added_files(verdicts);
      verdicts = judge(facts_, rules_, context_.caller.now());
      is_lasting_ = false;
    }
    for (std::size_t i = 0; i < all_.size(); ++i) {
      all_[i].verdict = verdicts[row_of_[i]];
      all_[i].verdict.is_essential |= named_best_.contains(all_[i].checkpoint->name);
    }
    drop_remains_with_their_copies();
    if (const std::string doubt = doubt_about(facts_, rules_);
        !doubt.empty() && rules_.may_drop()) {
      context_.reporter.warn("keeping all of " + series_.run().path + ": " + doubt + advice_);
      is_lasting_ = false;
    }
    if (std::ranges::any_of(verdicts, &Verdict::lacks_evidence)) {
      context_.reporter.warn("keeping all of " + series_.run().path +
                             ": nothing shows that the number in " + all_.back().checkpoint->name +
                             " counts steps, and not folds, seeds or ranks; if it does, say: stage "
                             "latest --order step " +
                             shell_quote(series_.run().path));
      is_lasting_ = false;
    }
    series_.is_judged = true;
    return is_lasting_ && std::ranges::any_of(all_, is_complete);
  }

 private:
  void inspect() {
    Checkpoints checkpoints;
    for (const Holding& holding : all_) checkpoints.push_back(holding.checkpoint);
    series_.index->inspect_all(checkpoints);
    std::vector<Position*> positions;
    for (Checkpoint* one : checkpoints) {
      if (one->save) one->position = one->inspection->position;
      positions.push_back(&one->position);
    }
    fill_in_epochs(positions);
    series_.counts_progress = series_.counts_progress || series_.order ||
                              do_numbers_count_progress(survey_.layouts(), checkpoints);
  }

  // The purge can leave just the weights of any save, even an unfinished one. That looks like a
  // whole model, and must not take the slot of a checkpoint that resumes.
  void doubt_the_thinned() {
    const auto resumes = [](const Holding& holding) {
      return holding.checkpoint->inspection->resumable;
    };
    if (std::ranges::none_of(all_, resumes)) return;
    for (Holding& holding : all_) {
      if (!holding.checkpoint->save || !is_complete(holding) || resumes(holding) ||
          !is_old_enough_to_be_purged(holding))
        continue;
      Inspection& inspection = *holding.checkpoint->inspection;
      inspection.state = CheckpointState::kDamaged;
      inspection.was_finished = true;  // So that it counts as stripped, and stays.
      inspection.faults = {
          {.kind = FaultKind::kMissing,
           .role = FileRole::kOptimizer,
           .what = "it is old enough to be purged, and its optimizer state is missing"}};
    }
  }

  // One that has a whole copy was more likely thinned by the purge, and the copy stands for it.
  void find_stripped() {
    std::set<std::string> whole;
    for (const Holding& holding : all_) {
      if (is_complete(holding)) whole.insert(holding.checkpoint->name);
    }
    for (Holding& holding : all_) {
      const Checkpoint& checkpoint = *holding.checkpoint;
      holding.is_stripped = (checkpoint.item || checkpoint.inspection->was_finished) &&
                            lacks_only_state(checkpoint.inspection->faults) &&
                            !whole.contains(checkpoint.name) && !has_lost_its_weights(holding);
    }
  }

  // Left by itself, it would pass for a save that is worth a rescue.
  void drop_remains_with_their_copies() {
    std::map<std::string_view, bool> is_kept;
    for (const Holding& holding : all_) {
      if (is_complete(holding)) is_kept[holding.checkpoint->name] |= holding.verdict.keep;
    }
    for (std::size_t i = 0; i < all_.size(); ++i) {
      const Checkpoint& checkpoint = *all_[i].checkpoint;
      const auto whole = is_kept.find(checkpoint.name);
      if (checkpoint.save && whole != is_kept.end() && !whole->second &&

          is_old_enough_to_be_purged(all_[i]) && facts_.saves[row_of_[i]].hold.empty())
        all_[i].verdict = {.keep = false, .reason = "no rule keeps it"};
    }
  }

  // Missing weights are merely unusual where the purge has taken the neighbors' too.
  bool has_lost_its_weights(const Holding& holding) const {
    const auto is_of_weights = [](const Fault& fault) {
      return fault.role == FileRole::kWeights && may_hold_tensors(fault.path) &&
             name_of(fault.path) != "training_args.bin";
    };
    return holding.checkpoint->save && is_old_enough_to_be_purged(holding) &&
           std::ranges::any_of(holding.checkpoint->inspection->faults, is_of_weights);
  }

  bool is_old_enough_to_be_purged(const Holding& holding) const {
    const Tier* tier = context_.tier_of(survey_.tracked().path);
    return tier != nullptr && tier->purge_after &&
           may_be_purged(holding.usage.purge_clock, *tier->purge_after, context_.caller.now());
  }

  Checkpoints complete_newest_first(Order order) const {
    std::vector<const Holding*> complete;
    for (const Holding& holding : all_) {
      if (is_complete(holding)) complete.push_back(&holding);
    }
    Checkpoints sorted;
    for (const Holding* holding : sorted_newest_first(complete, order))
      sorted.push_back(holding->checkpoint);
    return sorted;
  }

  // A save and its whole copies are one checkpoint to the rules, and share its fate.
  void gather_facts() {
    for (const Order order : {Order::kStep, Order::kTime}) {
      const Checkpoints complete = complete_newest_first(order);
      if (!complete.empty() && complete.front()->inspection->best)
        named_best_.insert(*complete.front()->inspection->best);
    }
    const Yardstick yardstick = yardstick_for(
        complete_newest_first(series_.order.value_or(Order::kStep)), survey_.tracked().best);
    facts_ = {.order = series_.order,
              .mode = yardstick.mode,
              .doubt = doubt(yardstick),
              .counts_progress = series_.counts_progress};
    std::map<std::string_view, Time> copied;
    for (const Holding& holding : all_) {
      const Checkpoint& one = *holding.checkpoint;
      if (one.is_copy && one.position.key().is_set() && is_complete(holding))
        copied[one.name] = std::max(copied[one.name], one.position.saved);
    }
    std::map<std::pair<std::string, Time>, std::size_t> rows;
    for (const Holding& holding : all_) {
      const Checkpoint& checkpoint = *holding.checkpoint;
      const Inspection& inspection = *checkpoint.inspection;
      std::size_t row = facts_.saves.size();
      // The purge can change the time of a save that still looks whole.
      const auto copy = checkpoint.save && is_old_enough_to_be_purged(holding)
                            ? copied.find(checkpoint.name)
                            : copied.end();
      const Time saved = copy != copied.end() ? copy->second : checkpoint.position.saved;
      if (is_complete(holding)) row = rows.try_emplace({checkpoint.name, saved}, row).first->second;
      if (row == facts_.saves.size())
        facts_.saves.push_back(
            {{checkpoint.position.step, saved, checkpoint.position.epoch}, inspection.state});
      row_of_.push_back(row);
      SaveFacts& save = facts_.saves[row];
      save.resumable = save.resumable || inspection.resumable;
      save.last_change = std::max(save.last_change, holding.usage.last_change);
      save.bytes = std::max(save.bytes, holding.usage.size.bytes);
      if (yardstick.metric && inspection.metrics.contains(*yardstick.metric))
        save.metric = inspection.metrics.at(*yardstick.metric);
      if (save.hold.empty()) save.hold = why_untouchable(holding);
      const Time now = context_.caller.now();
      if (checkpoint.position.saved > now ||
          (!is_complete(holding) && !is_abandoned(save.last_change, true, now)))
        is_lasting_ = false;
    }
  }

  // The copy may be of an earlier run at the same path, whose steps and metrics do not compare.
  bool has_overtaken_a_copy() const {
    std::optional<Position> highest;
    Checkpoints oldest_first = complete_newest_first(Order::kTime);
    std::ranges::reverse(oldest_first);
    for (const Checkpoint* checkpoint : oldest_first) {
      if (highest && contradicts(checkpoint->position, *highest)) return true;
      if (checkpoint->is_copy && (!highest || checkpoint->position.key() > highest->key()))
        highest = checkpoint->position;
    }
    return false;
  }

  std::string doubt(const Yardstick& yardstick) {
    if (!series_.doubt.empty()) return series_.doubt;
    const Checkpoints complete = complete_newest_first(Order::kStep);
    const std::string usual = complete.empty() ? "" : series_name_of(complete.back()->name);
    const auto differs = [&](const Checkpoint* one) { return series_name_of(one->name) != usual; };
    if (const auto other = std::ranges::find_if(complete, differs); other != complete.end()) {
      return complete.back()->name + " and " + (*other)->name +
             " are named differently, so their numbers may not compare";
    }
    if (!series_.order && has_overtaken_a_copy()) {
      advice_ = "; if it is a new run, say: stage forget " + shell_quote(series_.run().path) +
                "; if it was rolled back: stage latest --order time " +
                shell_quote(series_.run().path);
      return "it has saved a lower step after a higher one that was rescued";
    }
    advice_ = "; say which is best with: stage track --metric NAME --mode min|max";
    if (yardstick.metric || yardstick.recorded.empty() ||
        (rules_.best == 0 && rules_.max_bytes == 0))
      return {};
    const std::optional<std::string>& wanted = survey_.tracked().best.metric;
    return (wanted ? "it records no " + *wanted + ", only " : "it records several metrics: ") +
           some_of(yardstick.recorded);
  }

  std::string why_untouchable(const Holding& holding) {
    const Checkpoint& checkpoint = *holding.checkpoint;
    if (std::ranges::count(series_.pointed_at, checkpoint.name) > 0)
      return "its trainer's pointer names it";
    if (named_best_.contains(checkpoint.name)) return "its trainer names it as the best";
    if (checkpoint.save && checkpoint.is_final) return "it is the run's final model";
    if (checkpoint.save && !checkpoint.save->is_numbered())
      return "it has no number, and may be saved over";
    if (holding.is_stripped) return "it was finished, and lacks only training state";
    if (survey_.holds_tracked_path(holding)) return "it holds a path that is tracked by itself";
    if (!holding.usage.is_mine) return "some of it is another user's";
    if (checkpoint.item && checkpoint.inspection->state == CheckpointState::kDamaged &&
        checkpoint.item->header().damage.empty()) {
      is_lasting_ = false;
      return "it was edited or damaged after it was published";
    }
    const Tier* tier = context_.tier_of(holding.paths.front());
    std::string hold =
        tier == nullptr || tier->auto_remove ? hold_on(holds_, holding) : "auto_remove is off";
    if (!hold.empty()) is_lasting_ = false;
    return hold;
  }

  void hold_items_with_added_files(const std::vector<Verdict>& verdicts) {
    for (std::size_t i = 0; i < all_.size(); ++i) {
      Item* item = all_[i].checkpoint->item.get();
      if (item != nullptr && !verdicts[row_of_[i]].keep && item->is_readable() &&
          item->inspect(Reading::kNone).holds_other_data())
        facts_.saves[row_of_[i]].hold = "files have been added to " + item->path();
    }
  }

  // Only when something would go, since each link takes some requests.
  void hold_what_links_name() {
    const Survey::LinksByTarget& links = survey_.links_by_target();
    for (std::size_t i = 0; i < all_.size(); ++i) {
      const std::vector<std::string>& paths = all_[i].paths;
      const auto is_own = [&](const std::string& link) {
        return std::ranges::any_of(paths,
                                   [&](const std::string& path) { return is_within(link, path); });
      };
      for (const std::string& path : paths) {
        for (auto at = links.lower_bound(path); at != links.end() && at->first.starts_with(path);
             ++at) {
          if (is_within(at->first, path) && !is_own(at->second))
            facts_.saves[row_of_[i]].hold = "the link " + at->second + " names it";
        }
      }
    }
  }

  Context& context_;
  Holds& holds_;
  const Survey& survey_;
  Series& series_;
  std::vector<Holding>& all_;
  const RetentionRules& rules_;
  RunFacts facts_;
  std::vector<std::size_t> row_of_;  // For each holding, its place in facts_.
  std::set<std::string> named_best_;
  std::string advice_;
  bool is_lasting_ = true;
};

}  // namespace

bool judge(Context& context, Holds& holds, const Survey& survey, Series& series) {
  return Judgement(context, holds, survey, series).run();
}

bool is_complete(const Holding& holding) {
  return holding.checkpoint->inspection->state == CheckpointState::kComplete;
}

std::string hold_on(Holds& holds, const Holding& holding) {
  const std::shared_ptr<Item>& item = holding.checkpoint->item;
  for (const std::string& path : holding.paths) {
    if (std::string hold = item ? holds.on_item(path, *item) : holds.on(path); !hold.empty())
      return hold;
  }
  return {};
}

}  // namespace stage
