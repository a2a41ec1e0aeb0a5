#pragma once

#include <string>
#include <vector>

#include "core/layouts/series.h"

// Adds to each checkpoint the other entries of the run that carry its key.
namespace stage {

void sort_checkpoints(std::vector<FoundCheckpoint>& checkpoints);

// Whether the trainer seems to write `family` with each save. It does not write something that
// exists only once, such as the user's own copy "model_100_keep.pt".
bool is_saved_regularly(const Family& family, const CheckpointSeries& series);

// Whether the family and the series end at the same key, give or take a few killed saves. If not,
// the family may be another training, whose newest checkpoint a rule must not take for an old one.
bool ends_with_series(const Family& family, const CheckpointSeries& series);

// Whether the entries of `family`, which lie in `subfolder` of `folder`, were written at the same
// times as the checkpoints with their keys. If not, they are another training's, or came later.
bool is_saved_with_series(const Entries& folder, const Family& family, const std::string& subfolder,
                          const CheckpointSeries& series);

// Adds each entry to the checkpoint with its key. If `adds_checkpoints` is set, an entry whose key
// no checkpoint has becomes a new checkpoint, which then lacks its other members.
void add_members(const Family& family, const std::string& subfolder, bool adds_checkpoints,
                 CheckpointSeries& series);

// Adds the training state and the side files among `found.others`.
void add_members_beside(const Entries& folder, FolderSeries& found);

// Adds one family that lies in `subfolder` of `folder`, if it is training state or side files. If
// `is_sure` says that the subfolder belongs to the run, training state is added whatever its time.
void add_state_or_side_files(const Entries& folder, const Family& family,
                             const std::string& subfolder, bool is_sure, FolderSeries& found);

// Adds training state that has no key. "optimizer_last.pt" becomes a member of "model_last.pt", and
// "optimizer.pt" becomes the shared state of the series.
void add_unnumbered_state(const std::vector<std::string>& paths, FolderSeries& found);

// Returns the series that a family's entries may belong to, or null unless there is exactly one.
CheckpointSeries* series_for(const Family& family, FolderSeries& found);

}  // namespace stage
