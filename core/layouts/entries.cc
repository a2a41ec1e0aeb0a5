#include "core/layouts/entries.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/layouts/names.h"
#include "io/base/path.h"

namespace stage {

Entries::Entries(const View& view, std::string path, std::string shown)
    : view_(&view), path_(std::move(path)), shown_(std::move(shown)) {}

const std::vector<std::string>& Entries::names() const {
  if (!names_) {
    std::vector<std::string> names = view_->names(path_);
    std::erase_if(
        names, [](const std::string& name) { return name == ".stage" || name.starts_with("._"); });
    if (!names_) names_ = std::move(names);  // Another task may have listed it meanwhile.
  }
  return *names_;
}

bool Entries::has(std::string_view name) const {
  return std::binary_search(names().begin(), names().end(), name);
}

std::vector<std::string> Entries::matching(std::string_view prefix, std::string_view suffix) const {
  std::vector<std::string> found;
  for (auto name = std::lower_bound(names().begin(), names().end(), prefix);
       name != names().end() && name->starts_with(prefix); ++name) {
    if (std::string_view(*name).substr(prefix.size()).ends_with(suffix)) found.push_back(*name);
  }
  return found;
}

bool Entries::has_matching(std::string_view prefix, std::string_view suffix) const {
  return !matching(prefix, suffix).empty();
}

std::vector<std::string> Entries::expand_all(std::initializer_list<std::string_view> globs) const {
  std::vector<std::string> found;
  for (const std::string_view glob : globs)
    std::ranges::move(expand(glob), std::back_inserter(found));
  return found;
}

std::vector<std::string> Entries::expand(std::string_view glob) const {
  const std::string first(glob.substr(0, glob.find('/')));
  const std::size_t wildcard = first.find_first_of("*?[");
  const std::string prefix = first.substr(0, wildcard);
  std::vector<std::string> paths;
  for (auto name = std::ranges::lower_bound(names(), prefix);
       name != names().end() && name->starts_with(prefix); ++name) {
    if (wildcard == first.npos ? *name != first : !matches_glob(first, *name)) continue;
    if (first.size() == glob.size()) {
      paths.push_back(*name);
    } else {
      for (const std::string& rest : inner(*name).expand(glob.substr(first.size() + 1)))
        paths.push_back(join(*name, rest));
    }
  }
  return paths;
}

PickleValue Entries::torch_state(std::string_view name) const {
  const std::unique_ptr<Bytes> bytes = open(name);
  return bytes ? read_torch_pickle(*bytes).root : PickleValue();
}

}  // namespace stage
