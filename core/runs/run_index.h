#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "core/layouts/layouts.h"
#include "core/runs/checkpoint.h"
#include "core/runs/continuity.h"
#include "core/runs/run_record.h"

namespace stage {

// The one list of a run's checkpoints and their copies. A command adds the saves that it has found,
// calls identify(), and adds the copies. Each is inspected only when that is asked for.
class RunIndex {
 public:
  // `layouts` must outlive this.
  RunIndex(Context& context, const Layouts& layouts) : context_(context), layouts_(layouts) {}
  RunIndex(const RunIndex&) = delete;
  RunIndex& operator=(const RunIndex&) = delete;
  ~RunIndex() = default;

  Checkpoint& add(FoundCheckpoint save);
  Checkpoint& add(Item item, bool is_copy);

  // Finds out which run the saves in the resolved `folder` belong to, and when each was saved.
  // Returns those items from `find_copies` that are copies of this run. Throws if the run's record
  // is damaged.
  std::vector<Item> identify(const std::string& folder, const IdentifyOptions& options,
                             const CopyFinder& find_copies);

  // Takes the place of identify() for an index of items, whose manifests name their run.
  void set_record(RunRecord record) { record_ = std::move(record); }

  const RunId& run() const { return record_.run; }
  const RunRecord& record() const { return record_; }
  const Layouts& layouts() const { return layouts_; }
  // Whether identify() has just found a rename, which rules and pins that were read earlier miss.
  bool was_renamed() const { return was_renamed_; }
  // Whether the trainer overwrites one save again and again, so that only time orders the copies.
  bool is_saved_over() const { return is_saved_over_; }

  // These three return the checkpoints in the order of newest_first().
  Checkpoints own();
  Checkpoints copies();
  Checkpoints own_and_copies(const std::function<bool(const Checkpoint&)>& copy_counts = {});

  // With Reading::kNone, an item counts as complete unless its names or sizes are wrong.
  const Inspection& inspect(Checkpoint& checkpoint, Reading reading = Reading::kAsNeeded);
  void inspect_all(const Checkpoints& checkpoints, Reading reading = Reading::kAsNeeded);
  // Finds the metrics. Call inspect() before trusting that a checkpoint is complete.
  void skim_all(const Checkpoints& checkpoints);

  bool has_numbered_copy(const std::function<bool(const Checkpoint&)>& counts = {});
  // Whether `--move` took away the save that `copy` was made from.
  bool was_moved(const Checkpoint& copy) const;

 protected:
  Context& context_;
  RunRecord record_;
  bool is_saved_over_ = false;

 private:
  const Layouts& layouts_;
  bool was_renamed_ = false;
  std::deque<Checkpoint> checkpoints_;
  Checkpoints items_;  // The checkpoints that are items.
};

}  // namespace stage
