#pragma once

#include <set>
#include <string>
#include <vector>

namespace stage {

// Chooses among a tree's paths. A glob without a slash matches a name at any depth. One with a
// slash matches from the root, and its `*` crosses slashes. Matching a folder matches all in it.
struct Filter {
  std::vector<std::string> include;      // If there are any, a file must match one.
  std::vector<std::string> exclude;      // Wins over `include`.
  std::set<std::string> beyond_weights;  // Exact paths that --weights-only leaves out.

  bool excludes(const std::string& path) const;
  bool takes(const std::string& path) const;

  // The same for equal filters, and empty for one that takes everything.
  std::string describe() const;
};

}  // namespace stage
