#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/records/anchors.h"
#include "core/runs/run_record.h"
#include "core/tiers/context.h"

namespace stage {

// Keeps the user's pins, rules and run records with what they are about when that is renamed. Each
// function returns whether something has moved. A record that cannot be written is a warning, and
// the old one then stays.

// For all that lies in a tier whose root has moved.
bool follow_moved_tiers(Context& context);

// Checks those of `anchors` that lie in `tier`, and searches for what has left its path, first in
// the folders `near`.
bool follow_renames(Context& context, const Tier* tier, std::vector<Anchor> anchors,
                    const std::vector<std::string>& near = {});

// For a command on the resolved `path`. It costs a few requests, unless the path or a folder above
// it is known under another name, or `expected` has gone from there.
bool follow_renames_at(Context& context, const std::string& path, const FileId& expected = {});

// The same after checking all that is known in its tier. For a command that changes pins or rules.
bool follow_renames_around(Context& context, const std::string& path);

// Whether `folder` still holds one of the last saves without a step that were `seen` there. The
// layouts do not list the models in a folder of models, so this asks for them by name.
bool has_unnumbered_save_of(Context& context, const SeenRun& seen, const std::string& folder);

// For a run whose files are new ones, as after a move to another file system: takes over the record
// of the run that had the save with this `sample`, if that has left its own folder.
bool follow_copied_run(Context& context, const std::string& run, const std::string& save,
                       std::uint64_t sample);

// Makes the run's folder, those above it and two of its saves known under its path, in place of
// those of `before`.
void anchor_run(Context& context, const RunRecord& record, const SeenRun& before = {});

}  // namespace stage
