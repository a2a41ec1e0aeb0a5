#pragma once

#include <vector>

#include "core/layouts/series.h"

// The saves of layouts that say by themselves which entries make one.
namespace stage {

// Those of one of the user's layouts. What the description names beside a save is part of it, even
// if the pattern fits that too.
std::vector<Save> saves_of_own_layout(const Entries& folder, const Layout& layout);

// Adds those of the first built-in layout whose check finds any. Layouts from `rival` on are not
// asked.
void let_layouts_find(const Entries& folder, const std::vector<Shape>& shapes, const Layout* rival,
                      FolderSaves& found);

}  // namespace stage
