#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Which files a loader reads, as far as names tell. Paths start at an item's or a source's root.
namespace stage {

// Whether the path is a __pycache__ folder or a compiled file in one. These never count as content.
bool is_python_cache(std::string_view path);

// Whether the path is named like a log, a cache or the result of an evaluation.
bool is_output(std::string_view path);

// Tells what loaders would read in a tree of `files`, and whether an added file changes that.
class LoadedFiles {
 public:
  explicit LoadedFiles(std::span<const std::string_view> files);

  // Whether a loader reads something else once `path` has been added.
  bool is_changed_by(std::string_view path) const;

  // Whether `path` holds weights or data, and not settings or outputs.
  bool is_bulk(std::string_view path) const;

  // Whether a tree that has lost some files was saved anew, and not thinned by the purge. That is
  // so if it has weights or data that it did not have before. The lists hold paths of files.
  bool is_saved_anew(const std::vector<std::string>& missing,
                     const std::vector<std::string>& changed,
                     const std::vector<std::string>& added) const;

 private:
  using Texts = std::set<std::string, std::less<>>;

  bool changes_model(std::string_view folder, std::string_view name) const;
  bool changes_data_set(std::string_view name) const;

  Texts folders_{""};
  Texts settings_;   // The paths of the files that loaders look for by name.
  Texts numbered_;   // Paths of files and folders, with "#" for each number in the last name.
  Texts weights_;    // "FOLDER/" for each folder with weights, and "FOLDER/.pt" for each format.
  Texts code_;       // The folders that hold Python modules.
  Texts data_;       // The extensions of all other files.
  Texts data_here_;  // Those extensions for each folder, as in "FOLDER/.csv".
  std::ptrdiff_t bulk_files_ = 0;
};

}  // namespace stage
