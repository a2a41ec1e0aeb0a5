#include "fuzz/target.h"

#include <algorithm>

namespace stage::fuzz {

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto some : {container_targets, layout_targets, packed_targets, stored_targets,
                          tool_targets, typed_targets}) {
    for (Target& target : some()) all.push_back(std::move(target));
  }
  return all;
}

bool stays_inside(std::string_view path) {
  return !path.starts_with('/') && path.find('\0') == std::string_view::npos &&
         std::ranges::count(parts_of(path, "/"), "..") == 0;
}

std::vector<std::string> parts_of(std::string_view text, std::string_view mark) {
  std::vector<std::string> parts;
  for (std::size_t end = text.find(mark); end != std::string_view::npos; end = text.find(mark)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + mark.size());
  }
  parts.emplace_back(text);
  return parts;
}

}  // namespace stage::fuzz
