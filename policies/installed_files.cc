#include "policies/installed_files.h"

#include "policies/name_words.h"

namespace stage {

void InstalledFiles::note(std::string_view path) {
  const std::string_view name = last_name(path);
  if (name == "conda-meta") conda_roots_.emplace(path.substr(0, path.size() - name.size()));
}

bool InstalledFiles::contains(std::string_view path) const {
  for (std::size_t start = 0; !conda_roots_.contains(path.substr(0, start));) {
    const std::size_t end = path.find('/', start);
    if (end == path.npos) return false;
    if (is_one_of(path.substr(start, end - start), {"site-packages", "dist-packages"})) break;
    start = end + 1;
  }
  return true;
}

}  // namespace stage
