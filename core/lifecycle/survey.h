#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "core/items/snapshot.h"
#include "core/layouts/layouts.h"
#include "core/lifecycle/scope.h"
#include "core/runs/checkpoint.h"
#include "core/runs/run_folder.h"
#include "core/runs/run_index.h"
#include "core/space/copies.h"

namespace stage {

// What a sweep knows and decides about one checkpoint: a save, an item in the scanned folder, or a
// rescued copy.
struct SeriesEntry {
  Checkpoint* checkpoint = nullptr;
  std::vector<std::string> paths;  // What would go to the trash.
  Usage usage;                     // For a rescued copy, only the size and the time are set.
  std::optional<TreeState> state;  // Of `paths`. Unset for a copy, and unless Remember::kAll.
  Verdict verdict;
  bool is_stripped = false;  // Only its optimizer state or the like is missing.
};

// Requires: the checkpoint has been inspected.
inline bool is_complete(const SeriesEntry& entry) {
  return entry.checkpoint->inspection->is_complete();
}

// A group of checkpoints that the rules count together: the numbered saves of a run in one folder,
// or the successive states of one save without a number, with their copies. Another user's
// checkpoints, and those that an earlier run has left, form series of their own.
struct Series {
  const RunId& run() const { return index->run(); }

  RunIndex* index = nullptr;
  std::string folder;  // The folder that holds, or held, the saves.
  std::optional<Order> order;
  std::vector<std::string> pointed_at;  // The saves that a trainer's pointer or link names.
  std::string doubt;                    // If not empty, the reason why no rule may be applied.
  std::vector<SeriesEntry> entries;
  // The numbers are known to count steps. This stays true for a part that is judged by itself.
  bool counts_progress = false;
  bool is_judged = false;  // If not, the entries have no inspections and no verdicts.
};

// The caller's items that were made from the resolved `path` in `run`, wherever the run was then.
std::vector<CopyIndex::Made> made_from_run(CopyIndex& copies, const RunId& run,
                                           const std::string& path);

// Data that is not a checkpoint: a folder, a file, or the loose files of a folder that also holds
// runs. It is rescued as one item.
struct OtherData {
  std::string path;
  std::vector<std::string> names;  // If set, only these loose files in `path` are meant.
  Usage usage;
};

// Walks a path once, and sorts what lies there into series of checkpoints and other data. It opens
// pointer files and manifests, but no save that a command has seen before.
class Survey {
 public:
  // Leaves out what follows the rules of another tracked path. The error for a folder that cannot
  // be read goes to `problem`.
  Survey(const Scope& scope, Tracked tracked, CopyIndex& copies, const IdentifyOptions& options,
         const Problem& problem);

  const Tracked& tracked() const { return tracked_; }
  const Snapshot& snapshot() const { return snapshot_; }
  const Layouts& layouts() const { return layouts_; }
  std::vector<Series>& series() { return series_; }
  const std::vector<OtherData>& other_data() const { return other_data_; }
  bool saw_everything() const { return saw_everything_; }

  bool holds_tracked_path(const SeriesEntry& entry) const;
  // The links under the path and beside it, by where they lead. They are read when first needed.
  using LinksByTarget = std::multimap<std::string, std::string>;
  const LinksByTarget& links_by_target() const;
  // Warns of links near the top that lead to checkpoints on a purged tier which nothing rescues.
  void warn_of_linked_runs() const;

 private:
  // A run's index and saves, before they are sorted into series.
  struct UnsortedRun {
    RunIndex* index = nullptr;
    std::vector<SeriesEntry> saves;
    std::map<std::string, FolderScan> by_folder;  // Only the pointers and ambiguities are kept.
  };

  // Adds what lies at `path`. Returns false, and adds nothing, if it holds no checkpoints or items:
  // the caller then adds it as other data.
  bool visit(const std::string& path);
  bool visit_safely(const std::string& path);
  bool add_item(const std::string& path);
  void add_run(const std::string& folder);
  void add_saves(const std::string& run, const FolderScan& found, const std::string& folder);
  void add_runs(CopyIndex& copies, const IdentifyOptions& options);
  void add_series(const std::string& run, UnsortedRun& gathered, const IdentifyOptions& options,
                  const CopyFinder& find_rescues);
  void add_other_data(const std::string& path, std::vector<std::string> names = {});
  bool is_a_run_itself(const FoundCheckpoint& save) const;
  bool follows_other_rules(const std::string& path) const;
  UnsortedRun& gathered_for(const std::string& run);
  Series& add_entry(RunIndex& index, const std::string& folder, bool is_numbered, bool is_foreign,
                    SeriesEntry entry);

  const Scope& scope_;
  Context& context_;
  const Tracked tracked_;
  const Problem problem_;
  Snapshot snapshot_;
  Layouts layouts_;
  std::vector<Series> series_;
  std::vector<OtherData> other_data_;
  bool saw_everything_ = true;
  mutable std::optional<LinksByTarget> links_by_target_;
  std::list<RunIndex> indexes_;
  std::map<std::string, UnsortedRun> runs_;
  std::map<RunName, RunIndex*> runs_of_items_;
  std::map<std::tuple<const RunIndex*, std::string, std::string, bool, bool>, std::size_t>
      series_by_key_;
  std::set<std::string> in_saves_;  // The members of the saves that have been added.
  std::set<std::string> searched_;  // The folders that hold those members.
};

}  // namespace stage
