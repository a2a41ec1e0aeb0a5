#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/layouts.h"
#include "core/runs/checkpoint.h"
#include "core/runs/run_folder.h"
#include "core/runs/run_record.h"
#include "core/runs/storage_view.h"
#include "policies/resuming.h"

namespace stage {

// The checkpoints of one run, and its promoted copies. Finding them costs a request or two each;
// one is inspected only when that is asked for.
class Catalog {
 public:
  // The resolved `path` is a run, a folder of promoted checkpoints, or one save. It need not exist.
  // A folder that holds one rank's part of a run stands for that run. `order` is remembered for it.
  Catalog(Context& context, const std::string& path, std::optional<Order> order = {},
          bool is_known_run = false);

  // A trainer leaves its final model in the run's own folder, which looks like one save once the
  // checkpoints have gone. It is still taken for a run if that `has_past`.
  static std::unique_ptr<Catalog> of_run(Context& context, const std::string& path,
                                         std::optional<Order> order,
                                         const std::function<bool(Catalog&)>& has_past);

  const std::string& path() const { return path_; }
  const RunId& run() const { return run_; }
  const RunRecord& record() const { return record_; }
  const Run& found() const { return found_; }
  const Layouts& layouts() const { return layouts_; }
  bool is_one_save() const { return is_one_save_; }

  // All are in the order of newest_first().
  Checkpoints own();
  Checkpoints copies();
  Checkpoints own_and_copies(const std::function<bool(const Checkpoint&)>& copy_counts = {});
  // Why some place that may hold copies, or the run's record, could not be read.
  const std::vector<std::string>& unread_places() const { return unread_places_; }

  // With Reading::kNone, an item counts as complete unless its names or sizes are wrong.
  const Inspection& inspect(Checkpoint& checkpoint, Reading reading = Reading::kAsNeeded);
  void inspect_all(const Checkpoints& checkpoints, Reading reading = Reading::kAsNeeded);

  // The first of `candidates` that meets `need`, or null. Says which it passed over. Throws
  // Failure::kUsage if only the user can say which is newest.
  Checkpoint* newest(const Checkpoints& candidates, Need need);

  bool has_numbered_copy(const std::function<bool(const Checkpoint&)>& counts = {});
  bool was_moved(const Checkpoint& copy) const;

 private:
  void find_saves(bool is_known_run);
  bool may_be_final_model() const;
  void find_items_in_run(const std::vector<std::string>& names);
  void find_copies();
  std::vector<Item> checkpoint_items_in(const std::string& folder);
  void add(Item item, bool is_copy);
  Checkpoint& better_of_other_kind(Checkpoint& newest, const Checkpoints& candidates, Need need);
  void check_order(const Checkpoint& newest, const Checkpoints& candidates);
  void check_numbers_are_steps(const Checkpoint& newest, const Checkpoints& candidates);
  Order order() const;

  Context& context_;
  std::string path_;
  StorageView view_;
  Layouts layouts_;
  Run found_;
  RunId run_;
  RunRecord record_;
  bool is_one_save_ = false;
  bool is_overwritten_in_place_ = false;
  bool has_looked_for_copies_ = false;
  std::deque<Checkpoint> checkpoints_;
  Checkpoints items_;  // Those among them that are items.
  std::vector<std::string> unread_places_;
};

// Requires: it has been inspected.
ResumeFacts resume_facts_of(const Checkpoint& checkpoint);

}  // namespace stage
