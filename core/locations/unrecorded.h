#pragma once

#include <string>
#include <vector>

#include "core/items/item_records.h"

namespace stage {

// The resolved paths of folders that have a manifest and are not among `records`, which are those
// of all tiers: items whose records were lost, that were renamed, or that were copied by other
// means. It looks in each tier's folders of models and checkpoints, beside the recorded items, and
// around a folder of those that has vanished. The search is bounded, and passes over what it cannot
// read.
std::vector<std::string> unrecorded_items(Context& context, const std::vector<ItemRecord>& records);

}  // namespace stage
