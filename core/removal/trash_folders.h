#pragma once

#include <string>
#include <vector>

#include "core/tiers/state.h"

// A user's trash in a tier is usually one folder in the tier's state. But no folder can be renamed
// into another quota project, so each part of the tier that has a project of its own gets a further
// trash folder at its top. A link in the tier's trash folder leads to that top.
namespace stage {

// Returns the trash folders that exist in the tier of `state`.
std::vector<Folder> trash_folders(Context& context, const TierState& state);

// Returns the trash folder into which the entries of `parent` can be renamed, and makes it if it is
// absent.
Folder make_trash_folder(Context& context, const TierState& state, const Folder& parent);

}  // namespace stage
