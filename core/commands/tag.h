#pragma once

#include <string>

#include <set>
#include <vector>
#include "core/items/tags.h"

namespace stage {

// Throws Failure::kUsage unless `text` can be a tag.
void check_tag(const std::string& text);

// Moves `tag` to the item at `location`, which must be whole and readable by the group.
TagMove tag_item(Context& context, const std::string& location, const std::string& tag);

// Undoes the last move or the deletion of `tag`. That is a move too, so a second call redoes it.
TagMove roll_back_tag(Context& context, const std::string& tag);

struct TagListing {
  std::vector<TagMove> tags;   // Each names the place where its item lies now.
  std::set<std::string> gone;  // The items among them that cannot be found.
};
TagListing list_tags(Context& context);

}  // namespace stage
