#pragma once

#include <string>
#include <vector>

#include "core/items/item_records.h"

namespace stage {

// Finds items that have a manifest but are not among `records`, which must be the records of all
// tiers. Such items have lost their records, were renamed, or were copied by other means. Returns
// their resolved paths.
//
// The search covers each tier's folders of models and checkpoints, the folders of recorded items,
// and the neighborhood of such a folder if it has vanished. It is bounded, and skips what it cannot
// read.
std::vector<std::string> unrecorded_items(Context& context, const std::vector<ItemRecord>& records);

}  // namespace stage
