#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/view.h"

namespace stage {

// Whether weights that are newer than the rest of their checkpoint raise a doubt. They do not once
// a known hash has shown that they belong to it.
enum class LateWeights : std::uint8_t { kDoubt, kTrust };

// Judges whether a checkpoint is whole, by its layout's description, the layout's check, and its
// neighbors. It reads no payload, and throws only if storage fails or refuses.
Inspection inspect_checkpoint(const View& view, const FoundCheckpoint& checkpoint,
                              LateWeights late = LateWeights::kDoubt);

// A quicker inspect_checkpoint() that finds the metrics, and opens no weights. What it calls
// complete may not be.
Inspection skim_checkpoint(const View& view, const FoundCheckpoint& checkpoint);

// Whether inspect_tree() needs to know of `path`. Few of a data set's many files count.
bool counts_in_a_tree(const std::string& path);

// Checks a tree that need not be a checkpoint, by the `paths` from `root` that count. It checks
// sharded models, pipelines, SavedModels, Orbax's arrays and numbered series at any depth.
Inspection inspect_tree(const View& view, const std::string& root,
                        const std::vector<std::string>& paths);

}  // namespace stage
