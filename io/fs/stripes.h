#pragma once

#include <string>
#include <string_view>

// Lustre keeps in an attribute how a file is spread, or striped, over the storage servers. On a
// folder, the attribute holds the layout that new files and folders in it get.
namespace stage {

inline constexpr const char* kStripeLayout = "lustre.lov";

// Returns the value of the attribute for a file whose pieces go to `count` servers in turn.
std::string layout_with_stripes(unsigned count);

// Whether a folder with this `layout` puts each file whole on one server, from no particular pool.
bool is_single_stripe(std::string_view layout);

}  // namespace stage
