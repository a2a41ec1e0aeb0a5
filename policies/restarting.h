#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/resuming.h"

// What `latest` does when a run's folder has no checkpoint to resume from. A week's run must never
// restart silently from zero, and a new experiment must never resume an old one.
//
// Facts that cost requests to a file system are functions, which are called only if they matter.
namespace stage {

// What is known when the newest usable checkpoint is a promoted copy, and its original is not.
struct FallbackFacts {
  // A checkpoint in the run's folder that has the copy's name.
  struct SameNamed {
    bool is_the_original = false;  // It has the save time of the copy.
    bool is_overwritten_in_place = false;
    std::function<bool()> may_be_thinned;  // It is old enough to have lost files to the purge.
  };

  bool was_moved = false;  // `promote --move` made the copy.
  bool run_exists = false;
  bool went_with_its_tier = false;  // The copy was rescued from the run's tier, which is now gone.
  bool was_the_run_folder = false;  // The original was the run's folder itself.
  bool run_has_checkpoints = false;
  bool is_copy_resumable = false;
  std::function<bool()> was_dropped;    // A retention rule moved the original to the trash.
  std::function<bool()> may_be_purged;  // A file of the original was old enough for the purge.
  std::vector<SameNamed> namesakes;
};

// Says how the purge, the trainer or stage itself explains the loss of the original. Without an
// explanation the user may have emptied the folder on purpose, and the copy must not be resumed.
std::optional<std::string> explain_loss(const FallbackFacts& facts);

// What is known about a run in which no checkpoint meets `need`.
struct FreshStartFacts {
  std::span<const ResumeFacts> checkpoints;  // The run's own and their copies.
  Need need = Need::kResumable;
  bool allows_none = false;        // The user gave --allow-none.
  bool has_unread_places = false;  // A place that may hold copies could not be read.
  std::string missing_pointee;     // A checkpoint that the trainer's pointer names, and is gone.
  std::string finished_save;       // A checkpoint that an earlier command saw complete.
  bool is_one_save = false;        // The path names a single checkpoint, not a run's folder.
  // Searches the folder for files that look like a save although no layout claims them, and
  // describes the first. The argument says whether files of mere weights count.
  std::function<std::optional<std::string>(bool)> find_trace;
};

// Describes the evidence that the run once had a checkpoint to resume from, as in "it once had
// checkpoint-500". Only a run without such evidence may start from zero.
std::optional<std::string> evidence_of_finished_save(const FreshStartFacts& facts);

}  // namespace stage
