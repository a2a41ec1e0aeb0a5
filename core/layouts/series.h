#pragma once

#include <memory>
#include <vector>

#include "core/layouts/layout.h"

namespace stage {

// The saves in `folder` that are folders named by a step, such as checkpoint-100. It looks into a
// few of each series to learn the layout of them all.
Run find_series(const Entries& folder, const std::vector<std::unique_ptr<Layout>>& layouts);

// Adds saves that differ only in their step, and gives each its neighbor. If `run` has a series
// already, the two make it ambiguous.
void add_series(std::vector<Save> series, Run& run);

}  // namespace stage
