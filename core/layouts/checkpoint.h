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

// One save of a trainer, as far as names tell.
struct Save {
  const Layout* layout = nullptr;
  std::string folder;  // The folder that holds the run's saves.
  std::string name;    // What the save and its copies are called.
  // The path from `folder` that a user would pass to the trainer: a folder, a file, or the prefix
  // of a set of files. It is empty for a model that lies at the top of its run.
  std::string entry;
  // The paths from `folder` that make it up: everything that carries its key. Some may lie in
  // subfolders, as "mp_rank_01/step=100.ckpt" does.
  std::vector<std::string> members;
  Key key;  // If the name gives it.
  Label label = Label::kNone;
  // A folder or file that is saved over again and again, and so is a run of its own.
  bool is_overwritten_in_place = false;
  bool is_final = false;  // It is the run's final model.

  std::shared_ptr<const Siblings> siblings;  // Null if it was found alone.
  std::size_t place = 0;                     // Among the siblings' saves.

  std::string path() const { return join(folder, entry); }
  bool is_numbered() const { return key.is_set(); }
};

// The saves that show each other what a whole one holds.
struct Siblings {
  std::vector<Save> saves;  // In the order of their keys. They have no siblings of their own.
  // Training state that has no key and is saved over, such as "recipe_state.pt". It belongs to the
  // save that was written with it, and is never dropped.
  std::vector<std::string> shared_state;
  // A file in a save's folder whose time stands for the save's, where the layout has no marker.
  std::string dated_by;
  // For a save without a key: how many ranks the run's newest numbered save has.
  std::size_t ranks = 0;
  std::vector<std::string> rank_folders;  // Each holds a part of every save.
};

// What a save holds, from its markers and the headers of its files.
struct Inspection {
  std::string layout;  // Outermost first, as in "trainer+peft".
  CheckpointState state = CheckpointState::kUnknown;
  std::vector<Fault> faults;  // None if it is complete.
  std::vector<std::string> warnings;
  // Its marker shows that the trainer once finished it, whatever has happened since.
  bool was_finished = false;

  Position position;  // Its time is as save_time() gives it.
  Key recorded;       // The counts that its files hold, which need not agree with its name.

  std::optional<Time> first_saved;  // Set by the run's index if the same bytes had another time.

  bool loadable = false;            // Its weights are whole, even if the rest is not.
  bool resumable = false;           // Only if it is complete.
  bool is_never_resumable = false;  // The trainer does not save, or was told not to save, more.
  bool has_known_weights = false;   // Their hashes are a copy's, so their time does not count.
  bool has_optimizer = false;       // Some of an optimizer's state is there.

  std::map<std::string, double> metrics;  // Measured at this step. A value may be NaN.
  std::string metric;                     // The one that the trainer goes by, if it is known.
  std::optional<MetricMode> mode;         // Of `metric`.
  std::optional<std::string> best;        // The name of the save that the trainer then held best.
  std::optional<std::string> base_model;  // What an adapter was trained on, as it recorded it.

  // What a loader needs beside a copy of the members: entries of the save's folder, and small files
  // to be written with this text, such as a pointer to this very save.
  std::vector<std::string> side_members;
  std::map<std::string, std::string> side_files;
  // Whether a loader takes the folder that holds all these, and not the save's own name.
  bool loads_from_folder = false;
  bool is_pointed_at = false;  // The pointer in the save's own folder leads a loader to it.

  // The optimizer and RNG state, as paths from the save's folder; or why there would be no weights
  // left without it.
  std::vector<std::string> beyond_weights;
  std::optional<std::string> why_inseparable;

  bool is_complete() const { return state == CheckpointState::kComplete; }
  // Whole weights, from which the optimizer has been deleted.
  bool is_weights_alone() const { return loadable && !has_optimizer && lacks_only_state(faults); }
  std::string why() const { return describe_faults(faults); }
};

struct Run {
  std::vector<Save> saves;  // In no order. A link to one of them is not another save.
  // Saves that the trainer's own pointers and links name, whether they are there or not.
  std::vector<std::string> pointed_at;
  // Set if the saves seem to come from more than one run. Names them.
  std::optional<std::string> ambiguity;
  std::string leftover_model;  // A model at its top that is not final, since a checkpoint followed.
  std::vector<std::string> warnings;
};

}  // namespace stage
