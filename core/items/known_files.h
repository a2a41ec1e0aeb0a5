#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/items/item.h"

namespace stage {

// Those of `files` that have the hashes which the item's manifest gives them, if the item's own
// root stands for the folder `root`. The paths are absolute. A file is read unless its stamp is
// known. Only hashes count, so a wrong guess of the root does no harm. Python's cache needs no
// copy, so it is always among them.
std::vector<std::string> files_known_to(Context& context, Item& item, const std::string& root,
                                        const std::map<std::string, Stamp>& files);

}  // namespace stage
