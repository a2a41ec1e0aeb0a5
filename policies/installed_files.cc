#include "policies/installed_files.h"

#include "policies/name_words.h"

namespace stage {

void InstalledFiles::note(std::string_view path) {
  const std::string_view name = last_name(path);
  const std::string_view folder = path.substr(0, path.size() - name.size());
  const bool is_in_standard_library =
      name == "site-packages" &&
      last_name(folder.substr(0, folder.size() - 1)).starts_with("python3");
  if (name == "conda-meta" || name.ends_with(".dist-info") || is_in_standard_library)
    roots_.emplace(folder);
}

bool InstalledFiles::contains(std::string_view path) const {
  for (std::size_t start = 0; !roots_.contains(path.substr(0, start));) {
    const std::size_t end = path.find('/', start);
    if (end == path.npos) return false;
    if (is_one_of(path.substr(start, end - start), {"site-packages", "dist-packages"})) break;
    start = end + 1;
  }
  return true;
}

}  // namespace stage
