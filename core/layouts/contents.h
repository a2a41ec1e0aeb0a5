#pragma once

#include <string>
#include <vector>

#include "core/layouts/inspector.h"

// The general rule: what can be told about a checkpoint's files without knowing its trainer. The
// code is in check_contents.cc.
namespace stage {

// Checks each format that spans several files of `folder`, such as shards with their index. Does
// nothing for a folder that has been checked already.
void inspect_formats(const Entries& folder, Inspector& inspector);

// Calls inspect_formats() for the folders of `paths`, and then checks each file by itself. The
// paths start at the run's folder. Returns whether weights are among them.
bool inspect_files(const std::vector<std::string>& paths, Inspector& inspector);

// Calls inspect_files() for weights that the layout does not know, such as those that a hook puts
// in a subfolder. Entries that start with one of `skipped` are left out. Returns whether any exist.
bool inspect_other_weights(const std::vector<std::string_view>& skipped, Inspector& inspector);

// Notes each file that is missing from a numbered series among `paths`, which start at `folder`.
// A gap in a data set is only a warning.
void check_numbering(const Entries& folder, const std::vector<std::string>& paths,
                     Inspector& inspector);

// The check `contents`. It checks all files and their numbering, and reads a few of them to tell
// whether the checkpoint can be resumed.
void inspect_contents(const Entries& own, Inspector& inspector);

// Whether a torch file's dict has an optimizer's state.
bool has_optimizer_state(const PickleValue& state);

// Whether the dict has the key "optimizer" with None under it, as Ultralytics leaves its result.
bool has_lost_optimizer(const PickleValue& state);

}  // namespace stage
