#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/pickle.h"
#include "core/layouts/view.h"
#include "io/base/path.h"

namespace stage {

// A folder of a View, and the names in it. The folder is listed once, when a name is first needed.
// The list leaves out `.stage` and the "._NAME" files that a Mac leaves. If the path is a file or
// is absent, the list is empty.
class Entries {
 public:
  // `shown` is the prefix that messages put before the names in this folder.
  Entries(const View& view, std::string path, std::string shown = "");

  const View& view() const { return *view_; }
  const std::string& path() const { return path_; }
  std::string path_of(std::string_view name) const { return join(path_, name); }
  std::string shown(std::string_view name) const { return join(shown_, name); }
  Entries inner(std::string_view name) const { return {*view_, path_of(name), shown(name)}; }

  // These answer from the list of names, which is sorted.
  const std::vector<std::string>& names() const;
  bool has(std::string_view name) const;
  std::vector<std::string> matching(std::string_view prefix, std::string_view suffix = "") const;
  bool has_matching(std::string_view prefix, std::string_view suffix = "") const;
  // The paths that fit `glob`, in which a wildcard stands for part of one name.
  std::vector<std::string> expand(std::string_view glob) const;
  std::vector<std::string> expand_all(std::initializer_list<std::string_view> globs) const;

  // Each of these asks the storage. `name` may be a path, or empty for the folder's own path.
  auto facts(std::string_view name) const { return view_->facts(path_of(name)); }
  auto link_target(std::string_view name) const { return view_->link_target(path_of(name)); }
  auto open(std::string_view name) const { return view_->open(path_of(name)); }
  bool has_folder(std::string_view name) const {
    return facts(name).value_or(FileFacts()).is_folder;
  }
  Time modified(std::string_view name) const { return facts(name).value_or(FileFacts()).modified; }
  // What torch.save wrote into the file. The value is absent for any other file.
  PickleValue torch_state(std::string_view name) const;

 private:
  const View* view_;
  std::string path_;
  std::string shown_;
  mutable std::optional<std::vector<std::string>> names_;
};

}  // namespace stage
