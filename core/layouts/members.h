#pragma once

#include <string>
#include <vector>

#include "core/layouts/series.h"

// Gathers everything in a run that carries a save's key.
namespace stage {

void sort_saves(std::vector<Save>& saves);

// False for what was made only once, such as the user's own copy "model_100_keep.pt".
bool is_saved_regularly(const Family& family, const SaveSeries& series);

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

// The same for one family, which lies in `subfolder` of `folder`. If the place `is_sure` to belong
// to the run, its training state is added whenever it was written.
void add_state_or_side_files(const Entries& folder, const Family& family,
                             const std::string& subfolder, bool is_sure, FolderSaves& found);

// "optimizer_last.pt" belongs to "model_last.pt", and "optimizer.pt" to whichever is the newest.
void add_unnumbered_state(const std::vector<std::string>& paths, FolderSaves& found);

// The one series that a family's entries may belong to, or null.
SaveSeries* series_for(const Family& family, FolderSaves& found);

}  // namespace stage
