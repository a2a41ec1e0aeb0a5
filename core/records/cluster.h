#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// One $HOME may serve several clusters. They are told apart by the roots of their tiers, which are
// recorded whenever the user's state is written. This file gathers the facts and keeps the record,
// and policies/clusters.h decides.

// Returns the cluster that the command runs on. The answer is kept for the rest of the command,
// unless it was a guess among several. Throws if no root is recognised and some roots could not be
// looked at.
ClusterChoice this_cluster(Context& context);

// Returns the name of a cluster's folder among the user's records. It is empty for cluster 0.
std::string folder_of_cluster(unsigned number);

// Records the roots of the present tiers as this cluster's. A failure throws only for a further
// cluster that is not on record yet.
void record_tier_roots(Context& context);

// As record_tier_roots(), for a command such as `track` by which the user sets things up here. The
// user thereby vouches for the tiers, so an empty root is not taken for a bare mount point.
void adopt_storage(Context& context);

// Returns the old and the new resolved root of each tier that has moved. It reads one record, and
// looks at a root only if that root is new or may have moved.
std::vector<std::pair<std::string, std::string>> moved_tiers(Context& context);

}  // namespace stage
