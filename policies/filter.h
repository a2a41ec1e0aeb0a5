#pragma once

#include <set>
#include <string>
#include <vector>

namespace stage {

// Chooses among a tree's paths. A glob without a slash matches a name at any depth. A glob with a
// slash matches from the root, and its `*` crosses slashes. One that begins with `**/` matches at
// the top too. A folder's match covers its content.
struct Filter {
  std::vector<std::string> include;      // If there are any, a file must match one.
  std::vector<std::string> exclude;      // Wins over `include`.
  std::set<std::string> beyond_weights;  // Exact paths that --weights-only leaves out.
  std::set<std::string> link_targets;  // Exact paths that count as included. describe() omits them.

  bool excludes(const std::string& path) const;
  bool takes(const std::string& path) const;

  // The filter as flags. Equal filters give the same text, and one that takes everything gives "".
  std::string describe() const;
};

}  // namespace stage
