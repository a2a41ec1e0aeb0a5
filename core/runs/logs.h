#pragma once

#include <string_view>

namespace stage {

// Whether the file at `path` inside a save was written by a logger. Such a file may grow at any
// time, and no loader reads it.
bool is_log(std::string_view path);

}  // namespace stage
