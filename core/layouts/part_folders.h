#pragma once

#include <string>
#include <vector>

#include "core/layouts/series.h"

// Handles runs whose checkpoints are spread over subfolders, one for each rank or kind of file.
namespace stage {

// Whether a folder of this name may be one of those subfolders.
bool may_be_part_of_run(const std::string& name);

// The subfolders of such a run that may hold its weights, in order. Empty for any other folder.
std::vector<std::string> folders_of_weights(const Entries& folder);

// Makes the paths of the checkpoints that were found in `subfolder` start at `folder`.
void move_up(const Entries& folder, const std::string& subfolder, FolderSeries& found);

// Adds the members that lie in subfolders of `folder`, such as "energon/" or "mp_rank_01/".
void add_members_below(const Entries& folder, FolderSeries& found);

}  // namespace stage
