#include "policies/restarting.h"

namespace stage {

std::optional<std::string> explain_loss(const FallbackFacts& facts) {
  // A move leaves the run's folder in place, unless that folder was the checkpoint itself.
  if (facts.was_moved && (facts.run_exists || facts.was_the_run_folder)) return "it was moved";
  if (facts.went_with_its_tier) return "its tier has ended";
  // Retention rules never empty a run, so they cannot explain an empty one.
  if (facts.run_has_checkpoints && facts.was_dropped()) return "a rule removed it";
  if (facts.may_be_purged()) return "the purge may have taken it";
  for (const FallbackFacts::SameNamed& namesake : facts.namesakes) {
    if (namesake.is_the_original) return "it has been damaged since it was copied";
    if (namesake.may_be_thinned()) return "the purge may have taken some of it";
    // No training can resume from such a copy, and the folder has plainly not been emptied.
    if (namesake.is_overwritten_in_place && !facts.is_copy_resumable)
      return "it is being overwritten";
  }
  return std::nullopt;
}

std::optional<std::string> evidence_of_finished_save(const FreshStartFacts& facts) {
  if (auto sign = sign_of_earlier_save(facts.checkpoints, facts.need)) return sign;
  // Without --allow-none, or with unread places, the command fails anyway.
  const bool looks_for_traces = facts.allows_none && !facts.has_unread_places;
  // A trainer that saves only weights never had anything to resume from, whatever it points at.
  if (facts.need != Need::kLoadable && saves_only_weights(facts.checkpoints))
    return looks_for_traces ? facts.find_trace(facts.is_one_save) : std::nullopt;
  if (!facts.missing_pointee.empty())
    return "a file or link of its trainer points to " + facts.missing_pointee;
  if (!facts.finished_save.empty()) return "it once had " + facts.finished_save;
  return looks_for_traces ? facts.find_trace(true) : std::nullopt;
}

}  // namespace stage
