#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/export/export.h"
#include "core/lifecycle/survey.h"
#include "core/records/history.h"
#include "core/space/spaces.h"
#include "core/transfer/transfer.h"

namespace stage {

// How the checkpoints of a watched run are copied.
struct CopyOptions {
  std::string to;         // As for `promote`. Each run gets a folder of its own there.
  bool is_typed = false;  // A person gave the command. If not, only `track --share` adds readers.
  bool keeps_access = false;  // Add no readers, even though a person gave the command.
  bool verify = false;
  std::optional<Packing> packing;  // If unset, the run's tracking or else the tier decides.
  std::optional<ExportOptions> safetensors;  // If set, each copy gets an export beside it.
};

// One pass of a watch over a run: it scans and judges the run under its present rules, and can then
// copy and drop checkpoints. The copies are marked as rescues, so sweeps apply the same rules to
// them.
class RunPass {
 public:
  // Judges the series that have changed after `horizon`. Warns of what cannot be read.
  RunPass(const Scope& scope, History& history, const std::string& run, const CopyOptions& options,
          Time horizon, std::optional<Time> watched_since);

  Survey& scan() { return scan_; }
  const std::optional<Error>& first_problem() const { return first_problem_; }

  // Drops the copies that the rules do not keep. A copy never gives way to a save that has no copy
  // yet, and a lasting copy never gives way to one that does not last.
  void drop_copies();
  // Deletes the run's dropped copies whose time in the trash is over.
  void empty_trash();

  // Copies one save. Unless `may_fill`, throws Failure::kNoRoom if copies that pile up would take
  // the last tenth of the room. If an export is asked for, the result is that of the export.
  Outcome promote(const Series& series, const SeriesEntry& entry, bool may_fill);

 private:
  Outcome export_beside(const Outcome& copy, const Series& series, const Checkpoint& checkpoint,
                        const TransferOptions& options);
  void record(const Checkpoint& checkpoint, const Outcome& outcome);
  void keep_among(Series& series, const std::function<bool(const SeriesEntry&)>& counts);
  std::string folder_for(const Series& series, Reserve reserve);
  void keep_a_tenth_free(const Series& series, const SeriesEntry& entry, const std::string& folder);
  void perform(const Steps& steps);

  Context& context_;
  History& history_;
  const CopyOptions& options_;
  const std::string checkpoints_;
  std::optional<Error> first_problem_;
  HoldIndex holds_;
  CopyIndex copies_;
  SpacePlanners spaces_;
  Survey scan_;
};

// The resolved folder that holds the runs' folders. Throws Failure::kUsage if it cannot serve.
std::string checkpoints_folder(Context& context, const CopyOptions& options,
                               const std::string& run);

}  // namespace stage
