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

// Judges a save by its layout's description, its check, and its neighbors. Reads no payload.
// Throws only if storage fails or refuses.
Inspection inspect_save(const View& view, const Save& save, LateWeights late = LateWeights::kDoubt);

// The faults and warnings for any tree, whose files are `paths` from `root`: of sharded models,
// pipelines, SavedModels and Orbax's arrays at any depth, and of gaps in numbered series.
Inspection inspect_tree(const View& view, const std::string& root,
                        const std::vector<std::string>& paths);

}  // namespace stage
