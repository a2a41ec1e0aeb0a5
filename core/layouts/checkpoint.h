#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policies/checkpoints.h"

namespace stage {

class Layout;

// One save of a trainer, as far as names tell.
struct Save {
  const Layout* layout = nullptr;
  std::string folder;  // The folder that holds it.
  // The entry in `folder` that a user would pass to the trainer: a folder, a file, or the prefix
  // of a set of files.
  std::string name;
  std::vector<std::string> members;  // The entries of `folder` that make it up.
  std::optional<std::int64_t> step;  // If the name gives it.
  // A folder that is saved over again and again, and so is a run of its own.
  bool is_overwritten_in_place = false;
  // The save before it, or else after it. It shows which files to expect where no marker lists
  // them.
  std::string neighbor;
  std::vector<std::string> absent_members;  // Files of other saves, whose like it lacks.
};

// What a save holds, from its markers and the headers of its files.
struct Inspection {
  std::string layout;  // Outermost first, as in "trainer+peft".
  CheckpointState state = CheckpointState::kUnknown;
  std::string why;  // Unless it is complete: names the file and the fault.
  std::vector<std::string> warnings;
  // Its marker shows that the trainer once finished it, whatever has happened since.
  bool was_finished = false;

  std::optional<std::int64_t> step;
  Time saved;  // As save_time() gives it.

  // The rest is set only if it is complete, except for what a loader needs beside it.
  bool loadable = false;
  bool resumable = false;
  bool is_never_resumable = false;  // The trainer does not save, or was told not to save, more.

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

  // The optimizer and RNG state, as paths from the save's folder; or why there would be no weights
  // left without it.
  std::vector<std::string> beyond_weights;
  std::optional<std::string> why_inseparable;
};

struct Run {
  std::vector<Save> saves;  // In no order. A link to one of them is not another save.
  // Saves that the trainer's own pointers and links name, whether they are there or not.
  std::vector<std::string> pointed_at;
  // Set if the saves seem to come from more than one run. Names them.
  std::optional<std::string> ambiguity;
  std::vector<std::string> warnings;
};

}  // namespace stage
