#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/inspect.h"
#include "core/layouts/layout.h"
#include "core/layouts/view.h"
#include "core/settings/settings.h"

// The entry point of this folder. A folder's names become checkpoints in these steps:
//
//   1. families.h      groups the names by shape, and finds the step or epoch in each.
//   2. recognition.h   tells which shapes are checkpoints, and of which layout.
//   3. series.h        makes a checkpoint for each key, and pointer.h notes which are pointed at.
//   4. members.h       adds the other entries with that key; part_folders.h those in subfolders.
//   5. final_model.h   adds the model that the trainer saved at its end.
//
// inspect.h then judges whether one checkpoint is whole: by its layout's description (described.h),
// by the layout's check (checks.h), and against its neighbors (comparison.h).
namespace stage {

// Finds and inspects checkpoints by the user's layouts and the built-in ones. It must outlive the
// checkpoints that it finds.
class Layouts {
 public:
  Layouts(const View& view, const Settings& settings);
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;
  ~Layouts() = default;

  const View& view() const { return view_; }

  // Finds the checkpoints of the run at `folder`. It lists a few folders and reads pointer files,
  // but makes no request for each checkpoint. A folder that is itself a checkpoint is a run of one.
  FolderScan find_run(const Entries& folder) const;
  FolderScan find_run(const std::string& folder) const { return find_run(Entries(view_, folder)); }

  // Like find_run(), for a folder known not to be one of a series. Its parent is not listed.
  FolderScan find_run_alone(const std::string& folder) const;

  // Like find_run(), for a folder that is known to be a run. A model in it is then its final model.
  FolderScan find_in_run(const Entries& folder) const;

  // Finds the checkpoint that has `path` as its entry or as a member. Returns nothing if no layout
  // knows the path, or if the path is a run whose folder holds no model.
  std::optional<FoundCheckpoint> find_save(const std::string& path) const {
    return find_save(Entries(view_, path));
  }

  // Looks again for a checkpoint that was found earlier, and returns it as it is now.
  std::optional<FoundCheckpoint> find_again(const FoundCheckpoint& checkpoint) const;

  // Whether the folder, such as one rank's, holds only a part of each checkpoint of its parent.
  bool is_part_of_run_above(const std::string& folder) const;

  // Returns the first layout in a text such as "trainer+peft", or null if none has that name.
  const Layout* named(const std::string& layouts) const;

  Time save_time(const FoundCheckpoint& checkpoint) const;
  Inspection inspect(const FoundCheckpoint& checkpoint,
                     LateWeights late = LateWeights::kDoubt) const {
    return inspect_checkpoint(view_, checkpoint, late);
  }

 private:
  // Finds the checkpoint in `folder` with the member `path`, or if `is_above`, one in `path`.
  std::optional<FoundCheckpoint> find_member(const std::string& folder, const std::string& path,
                                             bool is_above = false) const;
  std::optional<FoundCheckpoint> find_save(const Entries& own) const;
  // Takes the folder for a checkpoint if it has a layout's signature, whatever its name.
  std::optional<FoundCheckpoint> find_by_contents(const Entries& folder) const;
  FolderScan find_run(const Entries& folder, std::optional<FoundCheckpoint> itself) const;
  FolderScan find_in(const Entries& folder) const;
  FolderScan find_below(const Entries& folder) const;

  const View& view_;
  std::vector<Layout> user_layouts_;
};

}  // namespace stage
