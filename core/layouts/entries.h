#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layouts/view.h"

namespace stage {

// A folder and the names in it, without `.stage` and the "._NAME" files that a Mac leaves. It is
// listed once, when a name is first needed.
class Entries {
 public:
  // `shown` is what a message puts before a name in it.
  Entries(const View& view, std::string path, std::string shown = "");

  const View& view() const { return *view_; }
  const std::string& path() const { return path_; }
  std::string path_of(std::string_view name) const;
  std::string shown(std::string_view name) const;
  Entries inner(std::string_view name) const;

  const std::vector<std::string>& names() const;  // Sorted.
  bool has(std::string_view name) const;
  std::vector<std::string> matching(std::string_view prefix, std::string_view suffix = "") const;
  bool has_matching(std::string_view prefix, std::string_view suffix = "") const;
  // Those that start with one of `prefixes` and end with `suffix`.
  std::vector<std::string> matching_any(const std::vector<std::string_view>& prefixes,
                                        std::string_view suffix = "") const;
  // The paths that fit `glob`, in which a wildcard stands for part of one name.
  std::vector<std::string> expand(std::string_view glob) const;

  bool has_folder(std::string_view name) const;  // Costs a request.

 private:
  const View* view_;
  std::string path_;
  std::string shown_;
  mutable std::optional<std::vector<std::string>> names_;
};

}  // namespace stage
