#include "io/base/path.h"

#include <algorithm>
#include <array>
#include <boost/filesystem/path.hpp>

namespace stage {

std::string join(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!folder.empty() && !name.empty() && !folder.ends_with('/')) path += '/';
  return path.append(name);
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names;
  // The leading "./" keeps Boost from reading "//host" as the name of a root.
  for (const boost::filesystem::path& name : boost::filesystem::path("./" + std::string(path))) {
    if (!name.empty() && name != ".") names.push_back(name.string());
  }
  return names;
}

bool is_tidy_relative(std::string_view path) {
  const std::string framed = "/" + std::string(path) + "/";
  return path.empty() ||
         std::ranges::none_of(std::array{"//", "/./", "/../"}, [&](const char* bad) {
           return framed.find(bad) != std::string::npos;
         });
}

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (folder.empty() || folder == "/" ||
                                      path.size() == folder.size() || path[folder.size()] == '/');
}

std::string relative_to(const std::string& path, const std::string& folder) {
  if (path == folder) return {};
  const boost::filesystem::path root = "/";
  const auto absolute = [&](const std::string& tidy) {
    return tidy.starts_with('/') ? boost::filesystem::path(tidy) : root / tidy;
  };
  return absolute(path).lexically_relative(absolute(folder)).string();
}

bool is_portable_link(const std::string& path, const std::string& target) {
  if (target.starts_with('/')) return false;
  const std::vector<std::string> names = split_path(target);
  const auto first_down =
      std::ranges::find_if(names, [](const auto& name) { return name != ".."; });
  return first_down - names.begin() <= std::ranges::count(path, '/') &&
         std::find(first_down, names.end(), "..") == names.end();
}

}  // namespace stage
