#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace stage {

// The text of a file under /proc or /sys; empty if it cannot be read. Such files are facts about
// the process and not storage, so they do not go through an engine.
inline std::string read_kernel_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace stage
