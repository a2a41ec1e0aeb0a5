#pragma once

#include <string>
#include <vector>

#include "core/layouts/series.h"

// Gathers everything in a run that carries a save's key.
namespace stage {

void sort_saves(std::vector<Save>& saves);

// Whether both go on to the same key, but for a few saves that were killed. If not, the family may
// be another training, whose newest save a rule must not take for an old one.
bool ends_with_series(const Family& family, const SaveSeries& series);

// Whether the entries of `family`, which lie in `subfolder` of `folder`, were written with the
// saves of the same keys. If not, they are another training's, or were made later.
bool is_saved_in_step(const Entries& folder, const Family& family, const std::string& subfolder,
                      const SaveSeries& series);

// Adds each entry to the save with its key. If `adds_saves`, one whose key no save has becomes a
// save itself, which then lacks the rest.
void add_members(const Family& family, const std::string& subfolder, bool adds_saves,
                 SaveSeries& series);

// Adds the training state and the side files among `found.others`.
void add_members_beside(const Entries& folder, FolderSaves& found);

// Adds those in the subfolders of `folder`, such as "energon/" or "mp_rank_01/".
void add_members_below(const Entries& folder, FolderSaves& found);

// For a run whose saves are spread over subfolders, one for each rank or for each kind of file:
// those that may hold the weights, in order. Empty for any other folder.
std::vector<std::string> folders_of_weights(const Entries& folder);

// Whether a folder of this name may be one of those subfolders.
bool may_be_part_of_run(const std::string& name);

}  // namespace stage
