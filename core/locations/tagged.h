#pragma once

#include <string>

#include <optional>
#include "core/items/item.h"
#include "core/items/tags.h"

namespace stage {

// Throws unless `item` may carry a tag: it must never change, and the group of its tier must be
// able to read all of it.
void check_may_be_tagged(Context& context, const Item& item);

// Returns where the item with the content `id` lies that a tag has put on record at `path`. If it
// has left that path, as when a folder above it was renamed, it is looked for in its tier.
std::optional<std::string> place_of_tagged(Context& context, const std::string& path,
                                           const Digest& id);

// Opens the item at place_of_tagged(). Any member can write a tag's record, so this throws as
// check_may_be_tagged() does.
Item open_tagged(Context& context, const std::string& tag, const std::string& path,
                 const Digest& id);

}  // namespace stage
