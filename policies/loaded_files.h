#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Which files a loader reads, as far as names tell. Paths start at an item's or a source's root.
namespace stage {

// A __pycache__ folder, or what Python compiles into one. It never counts as content.
bool is_python_cache(std::string_view path);

// Whether it is named like a log, a cache or the result of an evaluation.
bool is_output(std::string_view path);

// What loaders would read in a tree that holds `files`.
class LoadedFiles {
 public:
  explicit LoadedFiles(std::span<const std::string_view> files);

  // Whether a loader reads something else once `path` has been added.
  bool is_changed_by(std::string_view path) const;

  // Whether `path` holds weights or data, and not settings or outputs.
  bool is_bulk(std::string_view path) const;

  // Whether a tree that has lost some of the files was saved anew, and not thinned by the purge: it
  // has weights or data that it did not have. The paths are those of files.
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
  Texts weights_;    // "FOLDER/" for each that holds weights, and "FOLDER/.pt" for their formats.
  Texts code_;       // The folders that hold Python modules.
  Texts data_;       // The extensions of all else,
  Texts data_here_;  // and the same as "FOLDER/.csv".
  std::ptrdiff_t bulk_files_ = 0;
};

}  // namespace stage
