#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stage {

// A YAML value, with aliases and merge keys (`<<`) resolved.
struct YamlNode {
  enum class Kind { kEmpty, kText, kList, kMap };

  Kind kind = Kind::kEmpty;
  std::string key;   // Set for a member of a map. Members keep their order, and may repeat a key.
  std::string text;  // It is trimmed, and has no control characters.
  std::vector<YamlNode> children;
  int line = 0;  // Counted from 1. A member of a map has the line of its key.
};

// Parses a settings file's bytes, within bounds on size, nesting and what aliases expand to.
// Unlike in strict YAML, `~` is text, and `${VAR}` needs no quotes between braces.
// Throws Failure::kUsage, naming `path` and the line.
YamlNode parse_document(std::string_view bytes, const std::string& path);

}  // namespace stage
