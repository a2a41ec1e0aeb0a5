#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stage {

// A YAML value, with aliases and merge keys (`<<`) resolved.
struct YamlNode {
  enum class Kind { kEmpty, kText, kList, kMap };

  Kind kind = Kind::kEmpty;
  std::string key;   // Of a map's member. Members keep their order, and may repeat a key.
  std::string text;  // Trimmed, and free of control characters.
  std::vector<YamlNode> children;
  int line = 0;  // From 1. For a map's member, that of its key.
};

// Parses a settings file's bytes, within bounds on size, nesting and what aliases expand to.
// Unlike in strict YAML, `~` is text, and `${VAR}` needs no quotes between braces.
// Throws Failure::kUsage, naming `path` and the line.
YamlNode parse_document(std::string_view bytes, const std::string& path);

}  // namespace stage
