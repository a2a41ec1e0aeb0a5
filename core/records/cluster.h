#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// One $HOME may serve several clusters. They are told apart by the roots of their tiers, which are
// recorded when the user's state is written: a cluster is the one whose recorded roots are here.

// Decided once for a command. Throws if no root is recognised, and some could not be looked at.
ClusterChoice this_cluster(Context& context);

// The name of a cluster's folder among the user's records. Empty for the first.
std::string folder_of_cluster(unsigned number);

// Records the roots of the present tiers as this cluster's. Throws only if that fails for a further
// cluster that is not yet on record.
void note_storage(Context& context);

// The same, for a command by which the user sets things up here. It vouches for the tiers, so an
// empty one is not taken for a mount point that has lost its file system.
void adopt_storage(Context& context);

// The old and the new resolved root of each tier that has moved, for as long as it stays so. It
// reads one record, and looks at a root only if that is new or may have moved.
std::vector<std::pair<std::string, std::string>> moved_tiers(Context& context);

}  // namespace stage
