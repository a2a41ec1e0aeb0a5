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

// What a sweep knows and decides about one entry of a run's index: a save, an item in the surveyed
// folder, or a rescued copy.
struct Holding {
  Checkpoint* checkpoint = nullptr;
  std::vector<std::string> paths;  // What would go to the trash.
  Usage usage;                     // Of a rescued copy, only the size and the time.
  std::optional<TreeState> state;  // Of `paths`. A rescued copy has none, nor has a mere report.
  Verdict verdict;
  bool is_stripped = false;  // Not whole only because its optimizer state or the like is gone.
};

// Checkpoints that the rules count together: those that a run numbers in one folder, or the states
// of one save that has no number. Those of other users, and those that an earlier run has left, are
// counted apart.
struct Series {
  const RunId& run() const { return index->run(); }

  RunIndex* index = nullptr;
  std::string folder;  // That holds, or held, the originals.
  std::optional<Order> order;
  std::vector<std::string> pointed_at;  // As in Run.
  std::string doubt;                    // As in RunFacts.
  std::vector<Holding> holdings;
  // Once there is evidence, it holds for any part of the series that is judged by itself.
  bool counts_progress = false;
  bool is_judged = false;  // If not, the holdings have no inspections and no verdicts.
};

// In the order of newest_first().
std::vector<const Holding*> sorted_newest_first(const std::vector<const Holding*>& holdings,
                                                Order order);

// The caller's items that were made from the resolved `path` in `run`, wherever the run was then.
std::vector<Copies::Made> made_from_run(Copies& copies, const RunId& run, const std::string& path);

// What is no checkpoint: a folder, a file, or the loose files of a folder that also holds runs.
struct Bundle {
  std::string path;
  std::vector<std::string> names;  // Of the loose files in `path`.
  Usage usage;
};

// What lies under a path, by one walk. It opens pointer files and manifests, but no save that
// it has seen before.
class Survey {
 public:
  // Leaves out what follows another tracked path's rules. A folder that cannot be read goes to
  // `problem`.
  Survey(const Scope& scope, Tracked tracked, Copies& copies, const RunLook& look,
         const Problem& problem);

  const Tracked& tracked() const { return tracked_; }
  const Snapshot& snapshot() const { return snapshot_; }
  const Layouts& layouts() const { return layouts_; }
  std::vector<Series>& series() { return series_; }
  const std::vector<Bundle>& bundles() const { return bundles_; }
  bool saw_everything() const { return saw_everything_; }

  bool holds_tracked_path(const Holding& holding) const;
  // The links under the path and beside it, by where they lead. They are read when first needed.
  using LinksByTarget = std::multimap<std::string, std::string>;
  const LinksByTarget& links_by_target() const;
  // Warns of links near the top that lead to checkpoints on a purged tier which nothing rescues.
  void warn_of_linked_runs() const;

 private:
  // A run's index, while its series are being gathered.
  struct Gathered {
    RunIndex* index = nullptr;
    std::vector<Holding> saves;
    std::map<std::string, Run> by_folder;  // Without their saves.
  };

  // Returns false, and adds nothing, if it is all one bundle.
  bool visit(const std::string& path);
  bool visit_safely(const std::string& path);
  bool add_item(const std::string& path);
  void add_run(const std::string& folder);
  void add_saves(const std::string& run, const Run& found, const std::string& folder);
  void add_runs(Copies& copies, const RunLook& look);
  void add_series(const std::string& run, Gathered& gathered, const RunLook& look,
                  const CopyFinder& find_rescues);
  void add_bundle(const std::string& path, std::vector<std::string> names = {});
  bool is_a_run_itself(const Save& save) const;
  bool follows_other_rules(const std::string& path) const;
  Gathered& gathered_for(const std::string& run);
  Series& add_holding(RunIndex& index, const std::string& folder, bool is_numbered, bool is_foreign,
                      Holding holding);

  const Scope& scope_;
  Context& context_;
  const Tracked tracked_;
  const Problem problem_;
  Snapshot snapshot_;
  Layouts layouts_;
  std::vector<Series> series_;
  std::vector<Bundle> bundles_;
  bool saw_everything_ = true;
  mutable std::optional<LinksByTarget> links_by_target_;
  std::list<RunIndex> indexes_;
  std::map<std::string, Gathered> runs_;
  std::map<RunName, RunIndex*> runs_of_items_;
  std::map<std::tuple<const RunIndex*, std::string, std::string, bool, bool>, std::size_t>
      series_by_key_;
  std::set<std::string> in_saves_;  // Their members.
  std::set<std::string> searched_;  // Folders that hold members of saves which have been added.
};

}  // namespace stage
