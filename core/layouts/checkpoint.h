#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/base/path.h"
#include "policies/fault.h"
#include "policies/progress.h"

namespace stage {

struct Layout;
struct Siblings;

// The files of one checkpoint, as a layout found them by their names. Nothing has been checked yet.
struct FoundCheckpoint {
  const Layout* layout = nullptr;
  std::string folder;  // The run's folder, at which `entry` and `members` start.
  std::string name;    // The name of the checkpoint and of its copies.
  // The path that a user would pass to the trainer: a folder, a file, or the prefix of a set of
  // files. It is empty for a model that lies at the top of its run.
  std::string entry;
  // The files and folders that make up the checkpoint, which is everything that carries its key.
  // Some may lie in subfolders, as "mp_rank_01/step=100.ckpt" does.
  std::vector<std::string> members;
  Key key;  // Unset if the name has no step or epoch.
  Label label = Label::kNone;
  // The trainer saves over this folder or file again and again, so it counts as a run of its own.
  bool is_overwritten_in_place = false;
  bool is_final = false;  // It is the run's final model.

  std::shared_ptr<const Siblings> siblings;  // Null if the checkpoint is not part of a series.
  std::size_t place = 0;                     // The index in `siblings->checkpoints`.

  std::string path() const { return join(folder, entry); }
  bool is_numbered() const { return key.is_set(); }
};

// The checkpoints of one series. Comparing them shows what a whole checkpoint holds.
struct Siblings {
  std::vector<FoundCheckpoint> checkpoints;  // Sorted by key. Their own `siblings` are null.
  // Training state that has no key and is saved over, such as "recipe_state.pt". It belongs to the
  // checkpoint that was written with it, and is never dropped.
  std::vector<std::string> shared_state;
  // If the layout has no marker: the file in each checkpoint whose mtime is taken as the save time.
  std::string dated_by;
  // For a checkpoint without a key: how many ranks the run's newest numbered checkpoint has.
  std::size_t ranks = 0;
  std::vector<std::string> rank_folders;  // Subfolders that each hold a part of every checkpoint.
};

// The result of inspecting a checkpoint: whether it is whole, and what it can be used for.
struct Inspection {
  std::string layout;  // Outermost first, as in "trainer+peft".
  CheckpointState state = CheckpointState::kUnknown;
  std::vector<Fault> faults;  // None if it is complete.
  std::vector<std::string> warnings;
  // The marker shows that the trainer once finished the checkpoint, whatever has happened since.
  bool was_finished = false;
  bool is_skimmed = false;  // See skim_checkpoint().

  Position position;  // The time in it is that of save_time().
  Key recorded;       // The step and epoch inside the files, which may differ from the name's.

  std::optional<Time> first_saved;  // RunIndex sets this if it saw the same bytes at another time.

  bool loadable = false;            // Its weights are whole, even if the rest is not.
  bool resumable = false;           // Training can go on from it. Set only if it is complete.
  bool is_never_resumable = false;  // The trainer does not save, or was told not to save, more.
  bool has_known_weights = false;   // The weights match a copy's hashes, so their mtime is ignored.
  bool has_optimizer = false;       // Some of an optimizer's state is there.

  std::map<std::string, double> metrics;  // The metrics of this step. A value may be NaN.
  std::string metric;                     // The metric that the trainer goes by, or empty.
  std::optional<MetricMode> mode;         // The direction of `metric`.
  std::optional<std::string> best;        // The checkpoint that the trainer then held to be best.
  std::string nan_loss;  // The name of a loss that is not finite at this step, if any.
  std::optional<std::string> base_model;  // An adapter's base model, as the adapter names it.

  // What a loader needs beside a copy of the members: further entries of the run's folder, and
  // small files to be written with the given text, such as a pointer to this checkpoint.
  std::vector<std::string> side_members;
  std::map<std::string, std::string> side_files;
  // The loader is given the folder that holds the members and side files, and not the entry.
  bool loads_from_folder = false;
  bool is_pointed_at = false;  // The pointer in the run's folder leads a loader to this checkpoint.

  // The training state that --weights-only leaves out, as paths from the run's folder.
  std::vector<std::string> beyond_weights;
  // If set, why --weights-only cannot separate the weights from the training state.
  std::optional<std::string> why_inseparable;

  bool is_complete() const { return state == CheckpointState::kComplete; }
  // Whether the weights are whole, and the optimizer has been deleted.
  bool is_weights_alone() const { return loadable && !has_optimizer && lacks_only_state(faults); }
  std::string why() const { return describe_faults(faults); }
};

// What the layouts found in a run's folder at one moment. Copies elsewhere are not part of it.
struct FolderScan {
  std::vector<FoundCheckpoint> saves;  // In no order. A link to a checkpoint is not listed again.
  // The checkpoints that the trainer's own pointers and links name, whether they exist or not.
  std::vector<std::string> pointed_at;
  // Set to a message if the checkpoints seem to come from more than one run.
  std::optional<std::string> ambiguity;
  // A model at the top of the run that a later checkpoint has outdated.
  std::string leftover_model;
  std::vector<std::string> warnings;
};

}  // namespace stage
