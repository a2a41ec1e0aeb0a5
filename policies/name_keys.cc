#include "policies/name_keys.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

namespace stage {
namespace {

// The ranks of one save finish within this time of each other.
constexpr std::chrono::minutes kSameSave{1};
// A longer number is a date.
constexpr std::size_t kStepMaxDigits = 7;

// A slot is an index into a name's numbers. It means the same in all names of one shape.
using Slot = std::size_t;

// Chooses the slots of the epoch and the step. Labelled numbers come first. Of the unlabelled ones,
// it discards those that number ranks, picks the likeliest other one, and takes the rest for folds.
class KeyChooser {
 public:
  KeyChooser(std::span<const ParsedName> names, const std::function<Time(std::size_t)>& time_of)
      : names_(names), time_of_(time_of) {
    for (Slot slot = 0; slot < names.front().numbers.size(); ++slot) {
      const NumberKind kind = number(0, slot).kind;
      if (kind == NumberKind::kBare || kind == NumberKind::kCounter) free_.push_back(slot);
      std::optional<Slot>& labelled = kind == NumberKind::kEpoch ? epoch_ : step_;
      if (kind >= NumberKind::kEpoch && (!labelled || varies(slot) || !varies(*labelled)))
        labelled = slot;
    }
  }

  NameKeys choose() {
    NameKeys result{.label = epoch_ || step_ ? Label::kStrong : Label::kNone};
    leave_out_parts();
    if (!step_) choose_unlabelled(result.label);
    if (!epoch_ && !step_) return {};
    result.counts_epochs = !step_;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      result.keys.push_back(step_ && epoch_ ? Key{number(i, *epoch_).value, number(i, *step_).value}
                                            : Key{{}, number(i, step_ ? *step_ : *epoch_).value});
    }
    tell_trainings_apart(result);
    return result;
  }

 private:
  const NameNumber& number(std::size_t name, Slot slot) const { return names_[name].numbers[slot]; }

  bool varies(Slot slot) const {
    return std::ranges::any_of(names_, [&](const ParsedName& name) {
      return name.numbers[slot].value != number(0, slot).value;
    });
  }

  std::set<std::int64_t> values_in(Slot slot) const {
    std::set<std::int64_t> values;
    for (const ParsedName& name : names_) values.insert(name.numbers[slot].value);
    return values;
  }

  // Whether the slot counts 0, 1, 2 or 1, 2, 3, as ranks and folds do.
  bool is_index(Slot slot) const {
    const std::set<std::int64_t> values = values_in(slot);
    return *values.begin() <= 1 && *values.rbegin() - *values.begin() < std::ssize(values);
  }

  // The time between two files whose names differ in this slot alone, if there is such a pair.
  std::optional<Time::duration> time_across(Slot slot) const {
    std::map<std::vector<std::int64_t>, std::size_t> seen;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      std::vector<std::int64_t> others;
      for (Slot other = 0; other < names_[i].numbers.size(); ++other) {
        if (other != slot && number(i, other).kind != NumberKind::kMetric)
          others.push_back(number(i, other).value);
      }
      const auto [first, is_new] = seen.emplace(std::move(others), i);
      if (!is_new) return std::chrono::abs(time_of_(i) - time_of_(first->second));
    }
    return std::nullopt;
  }

  // Whether the slot numbers the parts of a checkpoint. Files that differ in a part's number lie
  // closer in time than files that differ in any other number.
  bool numbers_parts(Slot slot) const {
    const std::optional<Time::duration> within =
        varies(slot) && is_index(slot) ? time_across(slot) : std::nullopt;
    if (!within) return false;
    std::optional<Time::duration> between;
    for (Slot other = 0; other < names_.front().numbers.size(); ++other) {
      if (other == slot || !number(0, other).may_be_key() || !varies(other)) continue;
      if (const auto time = time_across(other)) between = std::min(between.value_or(*time), *time);
    }
    return *within <= between.value_or(kSameSave);
  }

  // Discards the slots that number parts. Padded numbers are tried first, and then later slots.
  void leave_out_parts() {
    std::vector<Slot> slots = free_;
    std::ranges::sort(slots, std::greater(), [&](Slot slot) {
      const std::string_view digits = names_.front().text_of(number(0, slot));
      return std::pair(digits.size() > 1 && digits.starts_with('0'), slot);
    });
    for (const Slot slot : slots) {
      if ((epoch_ || step_ || free_.size() > 1) && numbers_parts(slot)) std::erase(free_, slot);
    }
  }

  // The slot of an unlabelled step that follows the epoch, as in "checkpoint_1_2000".
  std::optional<Slot> step_after(Slot epoch) const {
    if (free_.empty() || free_.back() != epoch + 1 || is_index(epoch + 1) ||
        number(0, epoch + 1).size > kStepMaxDigits)
      return std::nullopt;
    return epoch + 1;
  }

  void choose_unlabelled(Label& label) {
    if (!epoch_ && !free_.empty()) {
      const auto likelihood = [&](Slot slot) {
        const bool is_counter = number(0, slot).kind == NumberKind::kCounter;
        const bool leads = is_counter && step_after(slot);
        // Of several slots that vary, the first is the key. If none varies, the last is.
        return std::tuple(varies(slot) || leads, is_counter, varies(slot) ? ~slot : slot);
      };
      const Slot first = std::ranges::max(free_, {}, likelihood);
      if (number(0, first).kind == NumberKind::kCounter) label = Label::kWeak;
      (step_after(first) ? epoch_ : step_) = first;
    }
    if (epoch_) step_ = step_after(*epoch_);
    // If an epoch repeats, the order rests on the second number, which no label explains.
    if (epoch_ && step_ && values_in(*epoch_).size() < names_.size()) label = Label::kNone;
    std::erase_if(free_, [&](Slot slot) { return slot == epoch_ || slot == step_; });
  }

  // Takes the remaining slots that vary for the numbers of different trainings. A number after the
  // key that has one value for each key is only a date or a score.
  void tell_trainings_apart(NameKeys& result) const {
    for (const Slot slot : free_) {
      if (!varies(slot)) continue;
      std::map<Key, std::int64_t> by_key;
      bool follows_key = slot > (step_ ? *step_ : *epoch_) && !is_index(slot);
      for (std::size_t i = 0; follows_key && i < names_.size(); ++i) {
        const std::int64_t value = number(i, slot).value;
        follows_key = by_key.emplace(result.keys[i], value).first->second == value;
      }
      if (follows_key) continue;
      result.trainings.resize(names_.size());
      for (std::size_t i = 0; i < names_.size(); ++i)
        result.trainings[i].append(names_[i].text_of(number(i, slot))).append(" ");
    }
  }

  const std::span<const ParsedName> names_;
  const std::function<Time(std::size_t)>& time_of_;
  std::optional<Slot> epoch_;
  std::optional<Slot> step_;
  std::vector<Slot> free_;  // The slots that no label explains, and that are not yet in use.
};

}  // namespace

NameKeys keys_of(std::span<const ParsedName> names,
                 const std::function<Time(std::size_t)>& time_of) {
  return names.empty() ? NameKeys() : KeyChooser(names, time_of).choose();
}

}  // namespace stage
