#include "policies/filter.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

namespace stage {
namespace {

bool matches(std::string glob, const std::string& path) {
  while (glob.ends_with('/')) glob.pop_back();
  const bool from_root = glob.find('/') != std::string::npos;
  if (glob.starts_with("./")) glob.erase(0, 1);
  if (glob.starts_with('/')) glob.erase(0, 1);
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string part = from_root ? path.substr(0, end) : path.substr(start, end - start);
    if (::fnmatch(glob.c_str(), part.c_str(), 0) == 0) return true;
    start = end + 1;
  }
  return false;
}

bool any_matches(const std::vector<std::string>& globs, const std::string& path) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    // A leading "**/" may also stand for no folder at all.
    return matches(glob, path) || (glob.starts_with("**/") && matches(glob.substr(2), path));
  });
}

bool is_at_or_below_any(const std::set<std::string>& paths, const std::string& path) {
  for (std::size_t end = 0; !paths.empty() && end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (paths.contains(path.substr(0, end))) return true;
  }
  return false;
}

}  // namespace

bool Filter::excludes(const std::string& path) const {
  return is_at_or_below_any(beyond_weights, path) || any_matches(exclude, path);
}

bool Filter::takes(const std::string& path) const {
  return !excludes(path) &&
         (include.empty() || any_matches(include, path) || is_at_or_below_any(link_targets, path));
}

std::string Filter::describe() const {
  std::set<std::string> parts;
  for (const std::string& glob : include) parts.insert("--include " + glob);
  for (const std::string& glob : exclude) parts.insert("--exclude " + glob);
  if (!beyond_weights.empty()) parts.insert("--weights-only");
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : " ") + part;
  return text;
}

}  // namespace stage
