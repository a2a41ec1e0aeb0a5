#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/lifecycle/survey.h"
#include "core/space/spaces.h"
#include "core/transfer/transfer.h"

namespace stage {

// How the checkpoints of a watched run are copied.
struct CopyOptions {
  std::string to;             // As for `promote`. Each run gets a folder of its own there.
  bool is_typed = false;      // If not, readers are added only by `track --share`.
  bool keeps_access = false;  // The same, though it is typed.
  bool verify = false;
  std::optional<Packing> packing;  // Unless set, as the run was tracked, or as the tier says.
};

// One look at a run, under the rules that it has at that moment, and what can be done about it.
// The copies are of the kind that a rescue makes, so that every sweep applies those rules too.
class Round {
 public:
  // Judges the series that have changed after `horizon`. Warns of what cannot be read.
  Round(const Scope& scope, History& history, const std::string& run, const CopyOptions& options,
        Time horizon, std::optional<Time> watched_since);

  Survey& survey() { return survey_; }
  const std::optional<Error>& first_problem() const { return first_problem_; }

  // Drops the copies that the rules do not keep. A save that has no copy yet takes no copy's place,
  // nor a copy that does not last that of one that does.
  void drop_copies();
  // Deletes those that have had their term in the trash.
  void empty_trash();

  // Unless `may_fill`, throws Failure::kNoRoom where copies that pile up would take the last tenth.
  Outcome promote(const Series& series, const Holding& holding, bool may_fill);

 private:
  void keep_among(Series& series, const std::function<bool(const Holding&)>& counts);
  std::string folder_for(const Series& series, Reserve reserve);
  void keep_a_tenth_free(const Series& series, const Holding& holding, const std::string& folder);
  void perform(const Steps& steps);

  Context& context_;
  History& history_;
  const CopyOptions& options_;
  const std::string checkpoints_;
  std::optional<Error> first_problem_;
  Holds holds_;
  Copies copies_;
  Spaces spaces_;
  Survey survey_;
};

// The resolved folder that holds the runs' folders. Throws Failure::kUsage if it cannot serve.
std::string checkpoints_folder(Context& context, const CopyOptions& options,
                               const std::string& run);

}  // namespace stage
