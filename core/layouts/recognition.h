#pragma once

#include <vector>

#include "core/layouts/families.h"
#include "core/layouts/pointer.h"

namespace stage {

// Tells which of the folder's `shapes` are checkpoints. Returns the built-in layout of each shape,
// or null if its entries are not checkpoints by themselves. It looks into only a few entries of
// each shape, and into a bounded number of shapes.
std::vector<const Layout*> recognize_layouts(const Entries& folder,
                                             const std::vector<Shape>& shapes,
                                             const std::vector<Pointer>& pointers);

// Whether a folder that is named like a checkpoint with this key and label is really a run, with
// checkpoints of its own. Runs have such names too, as "lora-steps-100" does.
bool holds_other_saves(const Entries& folder, const Key& key, Label label);

}  // namespace stage
