#include "policies/retention.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <ranges>
#include <tuple>

namespace stage {
namespace {

using std::chrono::days;
using std::chrono::floor;
using Indices = std::vector<std::size_t>;

std::int64_t day_of(Time time) { return floor<days>(time).time_since_epoch().count(); }

std::int64_t week_of(Time time) {
  const std::chrono::sys_days day = floor<days>(time);
  return (day - (std::chrono::weekday(day) - std::chrono::Monday)).time_since_epoch().count();
}

std::int64_t month_of(Time time) {
  const std::chrono::year_month_day date(floor<days>(time));
  return std::int64_t{static_cast<int>(date.year())} * 12 + static_cast<unsigned>(date.month());
}

// Starts with all checkpoints dropped, and lets each rule keep some. The first reason counts.
class RetentionPass {
 public:
  RetentionPass(const RunFacts& run, const RetentionRules& rules, Time now)
      : run_(run),
        checkpoints_(run.saves),
        rules_(rules),
        now_(now),
        verdicts_(checkpoints_.size(), {.keep = false}),
        by_step_(complete_newest_first(Order::kStep)),
        by_time_(complete_newest_first(Order::kTime)) {}

  std::vector<Verdict> judge() {
    keep_untouchable();
    const bool can_resume = keep_newest(true, "it is the newest that can be resumed", true);
    keep_newest(false, "it is the newest", !can_resume);
    const Indices best = best_first();
    if (!best.empty()) verdicts_[best.front()].is_essential = true;
    if (const std::string doubt = doubt_about(run_, rules_); !doubt.empty() || !rules_.may_drop()) {
      for (std::size_t i = 0; i < checkpoints_.size(); ++i)
        keep(i, doubt.empty() ? "there are no rules" : doubt);
      return std::move(verdicts_);
    }
    std::vector<bool> is_untouchable;
    for (const Verdict& verdict : verdicts_)
      is_untouchable.push_back(verdict.keep || verdict.is_essential);
    apply_keep_rules(best);
    explain_drops();
    if (rules_.max_bytes > 0) cap_size(is_untouchable);
    for (Verdict& verdict : verdicts_) {
      if (verdict.keep || run_.counts_progress) continue;
      verdict = {.reason = "the number in its name may not be a training step",
                 .lacks_evidence = true};
    }
    return std::move(verdicts_);
  }

 private:
  bool is_complete(std::size_t i) const {
    return checkpoints_[i].state == CheckpointState::kComplete;
  }
  const Indices& in_order() const { return run_.order == Order::kTime ? by_time_ : by_step_; }

  Indices complete_newest_first(Order order) const {
    Indices complete;
    for (std::size_t i = 0; i < checkpoints_.size(); ++i) {
      if (is_complete(i)) complete.push_back(i);
    }
    std::ranges::sort(complete, [&](std::size_t a, std::size_t b) {
      if (is_newer(checkpoints_[a].position, checkpoints_[b].position, order)) return true;
      return !is_newer(checkpoints_[b].position, checkpoints_[a].position, order) && a < b;
    });
    return complete;
  }

  // Whether a lower step was written clearly later than the highest, as after a rollback.
  bool orders_disagree() const {
    return !by_step_.empty() && contradicts(checkpoints_[by_time_.front()].position,
                                            checkpoints_[by_step_.front()].position);
  }

  void keep(std::size_t i, const std::string& reason) {
    if (verdicts_[i].keep) return;
    verdicts_[i].keep = true;
    verdicts_[i].reason = reason;
  }

  void keep_untouchable() {
    for (std::size_t i = 0; i < checkpoints_.size(); ++i) {
      const SaveFacts& checkpoint = checkpoints_[i];
      if (!checkpoint.hold.empty()) {
        keep(i, checkpoint.hold);
      } else if (checkpoint.state == CheckpointState::kUnknown) {
        keep(i, "stage cannot tell whether it is complete");
      } else if (!is_complete(i)) {
        verdicts_[i].is_abandoned =
            is_abandoned(checkpoint.last_change, is_followed_by_complete(checkpoint), now_);
        if (!verdicts_[i].is_abandoned) keep(i, "the trainer may still be writing it");
      }
    }
  }

  bool is_followed_by_complete(const SaveFacts& checkpoint) const {
    return !by_time_.empty() &&
           (checkpoints_[by_time_.front()].position.saved > checkpoint.last_change ||
            is_newer(checkpoints_[in_order().front()].position, checkpoint.position,
                     run_.order.value_or(Order::kStep)));
  }

  // Keeps the newest checkpoint in each order that may count. Returns false if there is none.
  bool keep_newest(bool must_resume, const char* reason, bool is_essential) {
    const auto counts = [&](std::size_t i) { return !must_resume || checkpoints_[i].resumable; };
    const auto by_step = std::ranges::find_if(by_step_, counts);
    const auto by_time = std::ranges::find_if(by_time_, counts);
    if (by_step == by_step_.end()) return false;
    const bool disagree =
        contradicts(checkpoints_[*by_time].position, checkpoints_[*by_step].position);
    for (const Order order : {Order::kStep, Order::kTime}) {
      if (!disagree && order != run_.order.value_or(Order::kStep)) continue;
      const std::size_t newest = order == Order::kStep ? *by_step : *by_time;
      keep(newest, reason);
      verdicts_[newest].is_essential |= is_essential;
    }
    return true;
  }

  // The complete checkpoints that have a metric, best first. In a tie the newer comes first.
  Indices best_first() const {
    if (!run_.mode) return {};
    std::vector<std::tuple<double, std::size_t, std::size_t>> ranked;
    for (const std::size_t i : in_order()) {
      const std::optional<double> value = checkpoints_[i].metric;
      if (value && std::isfinite(*value))
        ranked.emplace_back(run_.mode == MetricMode::kMin ? *value : -*value, ranked.size(), i);
    }
    std::ranges::sort(ranked);
    Indices best;
    for (const auto& entry : ranked) best.push_back(std::get<2>(entry));
    return best;
  }

  void keep_first(const Indices& indices, std::uint64_t count, const char* reason) {
    for (std::size_t at = 0; at < indices.size() && at < count; ++at) keep(indices[at], reason);
  }

  void apply_keep_rules(const Indices& best) {
    if (!rules_.has_keep_rule()) return keep_first(by_step_, by_step_.size(), "it fits --max-size");
    keep_first(in_order(), rules_.last, "--keep-last");
    if (!run_.order && orders_disagree()) keep_first(by_time_, rules_.last, "--keep-last, by time");
    keep_first(best, rules_.best, "--keep-best");
    for (const std::size_t i : by_step_) {
      const std::optional<std::int64_t> step = checkpoints_[i].position.step;
      if (rules_.every_steps > 0 && !step) keep(i, "its step is unknown");
      if (rules_.every_steps > 0 && step &&
          static_cast<std::uint64_t>(*step) % rules_.every_steps == 0)
        keep(i, "--keep-every");
    }
    keep_one_per(day_of, rules_.daily, "--keep-daily");
    keep_one_per(week_of, rules_.weekly, "--keep-weekly");
    keep_one_per(month_of, rules_.monthly, "--keep-monthly");
    if (rules_.within_seconds > 0) keep_within();
  }

  // Keeps the newest of each of `count` periods. If there are fewer periods, the oldest stays too.
  void keep_one_per(std::int64_t (*period_of)(Time), std::uint64_t count, const char* reason) {
    std::optional<std::int64_t> last_period;
    for (const std::size_t i : by_time_) {
      if (count == 0) return;
      const std::int64_t period = period_of(checkpoints_[i].position.saved);
      if (period == last_period && i != by_time_.back()) continue;
      keep(i, reason);
      last_period = period;
      if (checkpoints_[i].position.saved <= now_) --count;
    }
  }

  // A date in the future comes from a wrong clock, so nothing is measured from it.
  void keep_within() {
    std::optional<Time> newest;
    for (const std::size_t i : by_time_) {
      const Time saved = checkpoints_[i].position.saved;
      if (!newest && saved <= now_) newest = saved;
      if (!newest || saved > *newest - std::chrono::seconds(rules_.within_seconds))
        keep(i, "--keep-within");
    }
  }

  void explain_drops() {
    for (Verdict& verdict : verdicts_) {
      if (verdict.keep) continue;
      verdict.reason = verdict.is_abandoned ? "it is not complete, and a later checkpoint is"
                                            : "no rule keeps it";
    }
  }

  void cap_size(const std::vector<bool>& is_untouchable) {
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < checkpoints_.size(); ++i)
      bytes += verdicts_[i].keep ? checkpoints_[i].bytes : 0;
    for (const std::size_t i : std::views::reverse(in_order())) {
      if (bytes <= rules_.max_bytes) return;
      if (!verdicts_[i].keep || is_untouchable[i]) continue;
      bytes -= checkpoints_[i].bytes;
      verdicts_[i] = {.keep = false, .reason = "the run is over --max-size"};
    }
  }

  const RunFacts& run_;
  const std::vector<SaveFacts>& checkpoints_;
  const RetentionRules& rules_;
  const Time now_;
  std::vector<Verdict> verdicts_;
  // The complete checkpoints, newest first. Only they count towards a rule's number.
  const Indices by_step_;
  const Indices by_time_;
};

}  // namespace

bool RetentionRules::has_keep_rule() const {
  return std::max({last, best, every_steps, daily, weekly, monthly, within_seconds}) > 0;
}

std::string doubt_about(const RunFacts& run, const RetentionRules& rules) {
  if (!run.doubt.empty()) return run.doubt;
  const bool has_metric = std::ranges::any_of(
      run.saves, [](const SaveFacts& checkpoint) { return checkpoint.metric.has_value(); });
  const bool needs_best = rules.best > 0 || rules.max_bytes > 0;
  return has_metric && needs_best && !run.mode
             ? "stage cannot tell whether a lower or a higher metric is better"
             : "";
}

std::vector<Verdict> judge(const RunFacts& run, const RetentionRules& rules, Time now) {
  return RetentionPass(run, rules, now).judge();
}

}  // namespace stage
