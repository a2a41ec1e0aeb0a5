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

// The options of a LocatedRun.
struct LocateOptions {
  std::optional<Order> order;  // If set, it is also stored in the run's record.
  Remember remember = Remember::kIfKnown;
};

// Layouts that look at the real file systems. This is a base class of LocatedRun only so that it is
// constructed before the RunIndex, which refers to it.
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
  LocatedRun(Context& context, std::string path, const LocateOptions& options = {});

  // Like the constructor, for a path that may be a run with only its final model left. Such a
  // folder looks like one save, and is taken for a run if `has_past` says that it has been one.
  static std::unique_ptr<LocatedRun> open(Context& context, const std::string& path,
                                          const LocateOptions& options,
                                          const std::function<bool(LocatedRun&)>& has_past);

  const std::string& path() const { return path_; }
  const FolderScan& found() const { return found_; }
  bool is_one_save() const { return is_one_save_; }
  // Adds the copies that teammates have made of this run in the shared tiers. Their records of the
  // run are private, so a copy counts only if its training log begins like the run's.
  void add_teammates_copies();
  // Does the same, but only if the run is a teammate's.
  void add_owners_copies();

  // A message for each folder of copies, or record of the run, that could not be read.
  const std::vector<std::string>& unread_places() const { return unread_places_; }

 private:
  enum class TakenFor : std::uint8_t { kAnything, kRun };

  // Finds the saves, and reads and writes no record.
  LocatedRun(Context& context, std::string path, TakenFor taken_for);

  void identify_with_copies(const LocateOptions& options);
  // Adds the saves and items at the path to the index, and returns the folder of their run.
  std::string find_saves(bool is_known_run);
  bool may_be_final_model() const;
  std::vector<Item> items_in_run(const std::vector<std::string>& names);
  std::vector<Item> find_copies(const RunRecord& record);
  std::vector<Item> checkpoint_items_in(const std::string& folder);

  std::string path_;
  std::string folder_;  // The run's folder, which lies above path_ if that is one save.
  FolderScan found_;
  bool is_one_save_ = false;
  bool has_teammates_copies_ = false;
  std::string only_name_;  // If one save of a run was asked for, its name.
  std::vector<std::string> unread_places_;
};

}  // namespace stage
