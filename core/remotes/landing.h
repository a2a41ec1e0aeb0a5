#pragma once

#include <string>

#include "core/items/contents.h"
#include "core/tiers/context.h"

namespace stage {

// Readies the folder `tree` for the files of `stored`, which a remote has listed: makes its folders
// and links, and removes what an earlier try left that does not belong. Returns the files that
// are there. Throws Failure::kUsage for a link that leads out: it would lead to a file of this
// machine.
Contents prepare_landing(Context& context, const std::string& tree, const Contents& stored);

// Once the files have come: gives them their modes. Throws Failure::kDamaged unless all are there.
void finish_landing(Context& context, const std::string& tree, const Contents& stored);

}  // namespace stage
