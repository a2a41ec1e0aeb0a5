#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/items/storage_view.h"
#include "core/layouts/layouts.h"
#include "core/runs/run_folder.h"
#include "core/runs/run_index.h"

namespace stage {

struct RunQuestion {
  std::optional<Order> order;  // Is remembered for the run.
  Remember remember = Remember::kIfKnown;
};

// The layouts, looking at the real file systems. As a base, they are there before the index.
struct StoredLayouts {
  explicit StoredLayouts(Context& context)
      : stored_view(context), stored_layouts(stored_view, context.settings) {}

  StorageView stored_view;
  Layouts stored_layouts;
};

// The index of the run at a path that the user has given, with its promoted copies. Finding them
// costs a request or two each.
class LocatedRun final : private StoredLayouts, public RunIndex {
 public:
  // The resolved `path` is a run, a folder of promoted checkpoints, or one save. It need not exist.
  // A folder that holds one rank's part of a run stands for that run.
  LocatedRun(Context& context, std::string path, const RunQuestion& question = {});

  // A trainer leaves its final model in the run's own folder, which looks like one save once the
  // checkpoints have gone. It is still taken for a run if that `has_past`.
  static std::unique_ptr<LocatedRun> open(Context& context, const std::string& path,
                                          const RunQuestion& question,
                                          const std::function<bool(LocatedRun&)>& has_past);

  const std::string& path() const { return path_; }
  const Run& found() const { return found_; }
  bool is_one_save() const { return is_one_save_; }
  // Why some place that may hold copies, or the run's record, could not be read.
  const std::vector<std::string>& unread_places() const { return unread_places_; }

 private:
  enum class TakenFor : std::uint8_t { kAnything, kRun };

  // Finds the saves, and reads and writes no record.
  LocatedRun(Context& context, std::string path, TakenFor taken_for);

  void identify_with_copies(const RunQuestion& question);
  // Returns the folder of the run that the saves belong to.
  std::string find_saves(bool is_known_run);
  bool may_be_final_model() const;
  std::vector<Item> items_in_run(const std::vector<std::string>& names);
  std::vector<Item> find_copies(const RunRecord& record);
  std::vector<Item> checkpoint_items_in(const std::string& folder);

  std::string path_;
  std::string folder_;  // Of the run.
  Run found_;
  bool is_one_save_ = false;
  std::string only_name_;  // Of the one save, unless that is a run of its own.
  std::vector<std::string> unread_places_;
};

}  // namespace stage
