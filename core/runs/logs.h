#pragma once

#include <string_view>

namespace stage {

// Whether a file, by its path inside a save, is a logger's. It may grow at any time, and no loader
// reads it.
bool is_log(std::string_view path);

}  // namespace stage
