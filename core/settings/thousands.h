#pragma once

#include <string_view>

namespace stage {

// Throws Failure::kUsage for a size such as "1.500G", which is 1500G to much of the world. For
// what people type: programs print such figures, and mean decimals.
void check_point_marks_no_thousands(std::string_view size);

}  // namespace stage
