#pragma once

#include <set>
#include <string>
#include <string_view>

namespace stage {

// Tells which paths of a tree a package manager has installed: all that lies in a site-packages or
// dist-packages folder, in Python's standard library, in a folder that `pip install --target` has
// filled, or in a conda environment. Such files are software, and not the user's data.
class InstalledFiles {
 public:
  // Call this for each path of the tree, in any order, before the first call of contains().
  void note(std::string_view path);
  bool contains(std::string_view path) const;

 private:
  std::set<std::string, std::less<>> roots_;  // Each with its closing slash, or empty.
};

}  // namespace stage
