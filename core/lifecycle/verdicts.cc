#include "core/lifecycle/verdicts.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/runs/best.h"
#include "io/base/path.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"
#include "policies/rollback.h"

namespace stage {
namespace {

// Describes the pin or lease that keeps `entry`, or returns the empty string.
// Gathers the facts about one series, has policies/retention.h judge them, and stores the verdicts.
class SeriesJudge {
 public:
  SeriesJudge(Context& context, HoldIndex& holds, const Survey& scan, Series& series)
      : context_(context),
        holds_(holds),
        scan_(scan),
        series_(series),
        all_(series.entries),
        rules_(scan.tracked().rules) {}

  bool run() {
    inspect();
    doubt_partly_purged();
    find_stripped();
    gather_facts();
    std::vector<Verdict> verdicts = judge(facts_, rules_, context_.caller.now());
    if (std::ranges::any_of(verdicts, [](const Verdict& verdict) { return !verdict.keep; })) {
      hold_what_links_name();
      hold_items_with_added_files(verdicts);
      verdicts = judge(facts_, rules_, context_.caller.now());
      is_stable_ = false;
    }
    for (std::size_t i = 0; i < all_.size(); ++i) {
      all_[i].verdict = verdicts[row_of_[i]];
      all_[i].verdict.is_essential |= named_best_.contains(all_[i].checkpoint->name);
    }
    drop_remains_with_their_copies();
    if (const std::string doubt = doubt_about(facts_, rules_);
        !doubt.empty() && rules_.may_drop()) {
      context_.reporter.warn("keeping all of " + series_.run().path + ": " + doubt + advice_);
      is_stable_ = false;
    }
    if (std::ranges::any_of(verdicts, &Verdict::lacks_evidence)) {
      context_.reporter.warn("keeping all of " + series_.run().path + ": the number in " +
                             all_.back().checkpoint->name +
                             " may be a fold, seed or rank; if it is a training step, run: stage "
                             "latest --order step " +
                             shell_quote(series_.run().path));
      is_stable_ = false;
    }
    series_.is_judged = true;
    return is_stable_ && std::ranges::any_of(all_, is_complete);
  }

 private:
  void inspect() {
    Checkpoints checkpoints;
    for (const SeriesEntry& entry : all_) checkpoints.push_back(entry.checkpoint);
    series_.index->inspect_all(checkpoints);
    std::vector<Position*> positions;
    for (Checkpoint* one : checkpoints) {
      if (one->save) one->position = one->inspection->position;
      positions.push_back(&one->position);
    }
    fill_in_epochs(positions);
    series_.counts_progress = series_.counts_progress || series_.order ||
                              do_numbers_count_progress(scan_.layouts(), checkpoints);
  }

  // The purge can leave just the weights of any save, even an unfinished one. That looks like a
  // whole model, and must not take the slot of a checkpoint that resumes.
  void doubt_partly_purged() {
    const auto resumes = [](const SeriesEntry& entry) {
      return entry.checkpoint->inspection->resumable;
    };
    if (std::ranges::none_of(all_, resumes)) return;
    for (SeriesEntry& entry : all_) {
      if (!entry.checkpoint->save || !is_complete(entry) || resumes(entry) ||
          !is_old_enough_to_be_purged(entry))
        continue;
      Inspection& inspection = *entry.checkpoint->inspection;
      inspection.state = CheckpointState::kDamaged;
      inspection.was_finished = true;  // So that it counts as stripped, and stays.
      inspection.faults = {
          {.kind = FaultKind::kMissing,
           .role = FileRole::kOptimizer,
           .what = "it is old enough to be purged, and its optimizer state is missing"}};
    }
  }

  // Marks the checkpoints whose training state someone has deleted on purpose. A save that has a
  // whole copy was more likely thinned by the purge, and the copy stands for it.
  void find_stripped() {
    std::set<std::string> whole;
    for (const SeriesEntry& entry : all_) {
      if (is_complete(entry)) whole.insert(entry.checkpoint->name);
    }
    for (SeriesEntry& entry : all_) {
      const Checkpoint& checkpoint = *entry.checkpoint;
      entry.is_stripped = (checkpoint.item || checkpoint.inspection->was_finished) &&
                          lacks_only_state(checkpoint.inspection->faults) &&
                          !whole.contains(checkpoint.name) && !has_lost_its_weights(entry);
    }
  }

  // Drops what the purge has left of a save when the rules drop its whole copy. Left by itself, it
  // would pass for a save that is worth a rescue.
  void drop_remains_with_their_copies() {
    std::map<std::string_view, bool> is_kept;
    for (const SeriesEntry& entry : all_) {
      if (is_complete(entry)) is_kept[entry.checkpoint->name] |= entry.verdict.keep;
    }
    for (std::size_t i = 0; i < all_.size(); ++i) {
      const Checkpoint& checkpoint = *all_[i].checkpoint;
      const auto whole = is_kept.find(checkpoint.name);
      if (checkpoint.save && whole != is_kept.end() && !whole->second &&

          is_old_enough_to_be_purged(all_[i]) && facts_.saves[row_of_[i]].hold.empty())
        all_[i].verdict = {.keep = false, .reason = "no rule keeps it"};
    }
  }

  // Whether an old save has a fault in its weights. The layouts report missing weights as merely
  // unusual if the purge has taken those of the neighbors too.
  bool has_lost_its_weights(const SeriesEntry& entry) const {
    const auto is_of_weights = [](const Fault& fault) {
      return fault.role == FileRole::kWeights && may_hold_tensors(fault.path) &&
             name_of(fault.path) != "training_args.bin";
    };
    return entry.checkpoint->save && is_old_enough_to_be_purged(entry) &&
           std::ranges::any_of(entry.checkpoint->inspection->faults, is_of_weights);
  }

  bool is_old_enough_to_be_purged(const SeriesEntry& entry) const {
    return may_be_purged_at(context_, scan_.tracked().path, entry.usage.purge_clock);
  }

  Checkpoints complete_newest_first(Order order) const {
    Checkpoints complete;
    for (const SeriesEntry& entry : all_) {
      if (is_complete(entry)) complete.push_back(entry.checkpoint);
    }
    Checkpoints sorted;
    for (const std::size_t i : newest_first(complete, order)) sorted.push_back(complete[i]);
    return sorted;
  }

  // Fills in facts_. A save and its whole copies get one row, so they are kept or dropped together.
  void gather_facts() {
    for (const Order order : {Order::kStep, Order::kTime}) {
      const Checkpoints complete = complete_newest_first(order);
      if (!complete.empty() && complete.front()->inspection->best)
        named_best_.insert(*complete.front()->inspection->best);
    }
    const MetricChoice choice = choose_metric(
        complete_newest_first(series_.order.value_or(Order::kStep)), scan_.tracked().best);
    facts_ = {.order = series_.order,
              .mode = choice.mode,
              .doubt = doubt(choice),
              .counts_progress = series_.counts_progress};
    std::map<std::string_view, Time> copied;
    for (const SeriesEntry& entry : all_) {
      const Checkpoint& one = *entry.checkpoint;
      if (one.is_copy && one.position.key().is_set() && is_complete(entry))
        copied[one.name] = std::max(copied[one.name], one.position.saved);
    }
    std::map<std::pair<std::string, Time>, std::size_t> rows;
    for (const SeriesEntry& entry : all_) {
      const Checkpoint& checkpoint = *entry.checkpoint;
      const Inspection& inspection = *checkpoint.inspection;
      std::size_t row = facts_.saves.size();
      // The purge can change the time of a save that still looks whole.
      const auto copy = checkpoint.save && is_old_enough_to_be_purged(entry)
                            ? copied.find(checkpoint.name)
                            : copied.end();
      const Time saved = copy != copied.end() ? copy->second : checkpoint.position.saved;
      if (is_complete(entry)) row = rows.try_emplace({checkpoint.name, saved}, row).first->second;
      if (row == facts_.saves.size())
        facts_.saves.push_back(
            {{checkpoint.position.step, saved, checkpoint.position.epoch}, inspection.state});
      row_of_.push_back(row);
      SaveFacts& save = facts_.saves[row];
      save.resumable = save.resumable || inspection.resumable;
      save.last_change = std::max(save.last_change, entry.usage.last_change);
      save.bytes = std::max(save.bytes, entry.usage.size.bytes);
      if (choice.metric && inspection.metrics.contains(*choice.metric))
        save.metric = inspection.metrics.at(*choice.metric);
      if (save.hold.empty()) save.hold = why_untouchable(entry);
      const Time now = context_.caller.now();
      if (checkpoint.position.saved > now ||
          (!is_complete(entry) && !is_abandoned(save.last_change, true, now)))
        is_stable_ = false;
    }
  }

  bool has_overtaken_a_copy() const {
    std::vector<Candidate> oldest_first;
    for (const Checkpoint* one : complete_newest_first(Order::kTime))
      oldest_first.push_back(candidate_of(*one));
    std::ranges::reverse(oldest_first);
    return has_saved_below_a_copy(oldest_first);
  }

  // The reason why no rule may be applied to the series, or the empty string. Also sets advice_.
  std::string doubt(const MetricChoice& choice) {
    if (!series_.doubt.empty()) return series_.doubt;
    const Checkpoints complete = complete_newest_first(Order::kStep);
    const std::string usual = complete.empty() ? "" : series_name_of(complete.back()->name);
    const auto differs = [&](const Checkpoint* one) { return series_name_of(one->name) != usual; };
    if (const auto other = std::ranges::find_if(complete, differs); other != complete.end()) {
      return complete.back()->name + " and " + (*other)->name +
             " are named differently, so stage cannot tell which is newer";
    }
    if (!series_.order && has_overtaken_a_copy()) {
      advice_ = "; for a new run: stage forget " + shell_quote(series_.run().path) +
                "; for a rollback: stage latest --order time " + shell_quote(series_.run().path);
      return "it saved a lower step after a higher step was rescued";
    }
    advice_ =
        "; choose the metric by adding --metric NAME --mode min|max to your stage track command";
    if (choice.metric || choice.recorded.empty() || (rules_.best == 0 && rules_.max_bytes == 0))
      return {};
    const std::optional<std::string>& wanted = scan_.tracked().best.metric;
    return (wanted ? "it records no " + *wanted + ", only " : "it records several metrics: ") +
           some_of(choice.recorded);
  }

  // The reason why the checkpoint stays whatever the rules say, or the empty string.
  std::string why_untouchable(const SeriesEntry& entry) {
    const Checkpoint& checkpoint = *entry.checkpoint;
    if (std::ranges::count(series_.pointed_at, checkpoint.name) > 0)
      return "a file or link of its trainer points to it";
    if (named_best_.contains(checkpoint.name)) return "its trainer names it as the best";
    if (checkpoint.save && checkpoint.is_final) return "it is the run's final model";
    if (checkpoint.save && !checkpoint.save->is_numbered())
      return "it has no step number, and the trainer may overwrite it";
    if (entry.is_stripped) return "it was finished, and lacks only training state";
    if (scan_.holds_tracked_path(entry))
      return "it overlaps a folder that is tracked with its own rules";
    if (!entry.usage.is_mine) return "some of its files belong to another user";
    if (checkpoint.item && checkpoint.inspection->state == CheckpointState::kDamaged &&
        checkpoint.item->header().damage.empty()) {
      is_stable_ = false;
      return "it was edited or damaged after it was copied";
    }
    return hold_on(context_, holds_, entry);
  }

  void hold_items_with_added_files(const std::vector<Verdict>& verdicts) {
    for (std::size_t i = 0; i < all_.size(); ++i) {
      Item* item = all_[i].checkpoint->item.get();
      if (item != nullptr && !verdicts[row_of_[i]].keep && item->is_readable() &&
          item->inspect(Reading::kNone).holds_other_data())
        facts_.saves[row_of_[i]].hold = "files have been added to " + item->path();
    }
  }

  // Keeps the checkpoints that a link leads to. This is called only when something would be
  // dropped, since resolving each link takes some requests.
  void hold_what_links_name() {
    const Survey::LinksByTarget& links = scan_.links_by_target();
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
            facts_.saves[row_of_[i]].hold = "the link " + at->second + " points to it";
        }
      }
    }
  }

  Context& context_;
  HoldIndex& holds_;
  const Survey& scan_;
  Series& series_;
  std::vector<SeriesEntry>& all_;
  const RetentionRules& rules_;
  RunFacts facts_;
  std::vector<std::size_t> row_of_;  // For each entry, its place in facts_.
  std::set<std::string> named_best_;
  std::string advice_;
  bool is_stable_ = true;  // The result of judge().
};

}  // namespace

std::string hold_on(Context& context, HoldIndex& holds, const SeriesEntry& entry) {
  const Tier* tier = context.tier_of(entry.paths.front());
  if (tier != nullptr && !tier->auto_remove) return "the setting 'auto_remove' is off";
  const std::shared_ptr<Item>& item = entry.checkpoint->item;
  for (const std::string& path : entry.paths) {
    if (std::string hold = item ? holds.on_item(path, *item) : holds.on(path); !hold.empty())
      return hold;
  }
  return {};
}

bool judge(Context& context, HoldIndex& holds, const Survey& scan, Series& series) {
  return SeriesJudge(context, holds, scan, series).run();
}

}  // namespace stage
