#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/items/item.h"

namespace stage {

// Returns the absolute paths of those `files` whose content the item has, taking the folder `root`
// to correspond to the item's root. A file is hashed unless its stamp is known. Only hashes count,
// so a wrong guess of `root` does no harm. Python's cache needs no copy, and is always returned.
std::vector<std::string> files_known_to(Context& context, Item& item, const std::string& root,
                                        const std::map<std::string, Stamp>& files);

}  // namespace stage
