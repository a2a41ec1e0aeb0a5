#include "policies/run_identity.h"

#include <algorithm>
#include <chrono>

namespace stage {
namespace {

// A job that has resumed saves well within this time.
constexpr std::chrono::days kResumeCountsFor{7};
constexpr std::chrono::days kLongestPauseInSavingOver{1};
constexpr std::chrono::days kLongestPauseInTraining{7};

// Whether the folder seems to have held the same run all along. No command may have looked between
// one run's last save and the next run's first. So after a long pause this needs a log that has
// stayed in place, or a trainer that keeps only its last checkpoint.
bool has_kept_its_folder(const ContinuityFacts& facts) {
  const auto pause = facts.first.saved - facts.last.saved;
  const bool may_have_been_purged =
      facts.purge_after && may_be_purged(facts.last.saved, *facts.purge_after, facts.first.saved);
  const bool is_saved_over = facts.is_folder_the_save && pause < kLongestPauseInSavingOver;
  return (facts.is_same_folder || is_saved_over) && !facts.was_emptied && !may_have_been_purged &&
         facts.has_kept_log.value_or(pause < kLongestPauseInTraining || facts.is_only_save);
}

bool was_resumed(const ContinuityFacts& facts) {
  return facts.resumed && facts.first.saved < *facts.resumed + kResumeCountsFor &&
         (facts.is_resumed_from_copy || (facts.is_same_folder && !facts.was_emptied));
}

}  // namespace

SaveTimes::SaveTimes(std::span<const SeenSave> seen) {
  for (const SeenSave& checkpoint : seen) {
    by_name_[checkpoint.name] = &checkpoint;
    if (checkpoint.saved != checkpoint.modified) retimed_.push_back(&checkpoint);
  }
}

const SeenSave* SaveTimes::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

bool SaveTimes::has(std::string_view name, Time modified) const {
  const SeenSave* seen = find(name);
  return seen != nullptr && seen->modified == modified;
}

Time SaveTimes::first_saved(std::string_view name, Key key, Time modified) const {
  if (has(name, modified)) return find(name)->saved;
  // An unseen checkpoint that got its new time along with a higher step was saved before it.
  Time saved = modified;
  for (const SeenSave* higher : retimed_) {
    if (key.is_set() && key < higher->key && !is_clearly_later(modified, higher->modified))
      saved = std::min(saved, higher->saved);
  }
  return saved;
}

bool continues_run(const ContinuityFacts& facts) {
  if (facts.has_other_origin) return false;
  if (facts.shares_checkpoint) return true;
  if (facts.continues_log) return *facts.continues_log;
  if (facts.watched_since && facts.last.saved >= *facts.watched_since) return true;
  const bool have_keys = facts.first.key().is_set() && facts.last.key().is_set();
  if (have_keys && facts.first.key() <= facts.last.key()) return false;
  return has_kept_its_folder(facts) || was_resumed(facts);
}

std::string renamed(std::span<const Rename> renames, const std::string& path) {
  const Rename* innermost = nullptr;
  for (const Rename& rename : renames) {
    const bool holds = path == rename.from || path.starts_with(rename.from + "/");
    if (holds && (innermost == nullptr || rename.from.size() > innermost->from.size()))
      innermost = &rename;
  }
  return innermost != nullptr ? innermost->to + path.substr(innermost->from.size()) : path;
}

}  // namespace stage
