#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace stage {

// Returns the text of a file under /proc or /sys, or an empty string if it cannot be read. Such
// files describe the process and are not storage, so they are not read through an engine.
inline std::string read_kernel_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace stage
