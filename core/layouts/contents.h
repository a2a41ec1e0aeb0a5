#pragma once

#include <string>
#include <vector>

#include "core/layouts/inspector.h"

// The general rule: what can be told about a save's files without knowing its trainer.
namespace stage {

// Checks each format that spans several files of `folder`, such as shards with their index. Does
// nothing for a folder that it has seen.
void inspect_formats(const Entries& folder, Inspector& inspector);

// The same for the folders of `paths`, and then checks each file by itself. The paths start at the
// save's folder. Returns whether weights are among them.
bool inspect_files(const std::vector<std::string>& paths, Inspector& inspector);

// The same for the weights in a save that its layout has not seen, such as those that a hook puts
// in a subfolder. It leaves out the entries of the save that start with one of `but`.
bool inspect_other_weights(const std::vector<std::string_view>& but, Inspector& inspector);

// Notes each file that is missing from a numbered series among `paths`, which start at `folder`.
// A gap in a data set is only a warning.
void check_numbering(const Entries& folder, const std::vector<std::string>& paths,
                     Inspector& inspector);

// The check `contents`: all of the above, and what the files show about resuming.
void inspect_any_save(const Entries& own, Inspector& inspector);

// Whether a torch file's dict has an optimizer's state.
bool has_optimizer_state(const PickleValue& state);

// Whether it has the key for one, and nothing under it. Ultralytics strips its result so.
bool has_lost_optimizer(const PickleValue& state);

}  // namespace stage
