#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/records/anchors.h"
#include "core/runs/run_record.h"
#include "core/tiers/context.h"

namespace stage {

// These functions make the user's pins, rules and run records follow a folder that was renamed.
// Each returns whether anything has moved. If a new record cannot be written, they warn and keep
// the old.

// Follows everything in each tier whose root has moved.
bool follow_moved_tiers(Context& context);

// Checks the `anchors` that lie in `tier`. For each that has left its path, it searches the tier,
// beginning with the folders `near`.
bool follow_renames(Context& context, const Tier* tier, std::vector<Anchor> anchors,
                    const std::vector<std::string>& near = {});

// Follows renames that concern the resolved `path`. This takes only a few requests, unless the path
// or a folder above it is known under another name, or the folder `expected` has gone from there.
bool follow_renames_at(Context& context, const std::string& path, const FileId& expected = {});

// Like follow_renames_at(), but also checks every known folder above and below `path`. Commands
// that change pins or rules use this.
bool follow_renames_around(Context& context, const std::string& path);

// Whether `folder` still holds one of the last saves without a step that were `seen` there. The
// layouts do not list the models in a folder of models, so this asks for them by name.
bool has_unnumbered_save_of(Context& context, const SeenRun& seen, const std::string& folder);

// Follows a run that has new inodes, as after a move to another file system. The folder `run` takes
// over the record of the run that had a save with this `sample`, if that run has left its old
// folder.
bool follow_copied_run(Context& context, const std::string& run, const std::string& save,
                       std::uint64_t sample);

// Records the inodes of the run's folder and of the folders above it, and samples of its first and
// last saves, so that the run can be found after a rename. The samples of `before` are dropped.
void anchor_run(Context& context, const RunRecord& record, const SeenRun& before = {});

}  // namespace stage
