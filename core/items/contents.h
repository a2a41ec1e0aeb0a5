#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/items/form.h"
#include "core/tiers/own_names.h"
#include "io/base/hash.h"
#include "io/fs/file.h"
#include "policies/access.h"
#include "policies/loaded_files.h"
#include "policies/purge.h"

namespace stage {

// The digest of a piece that has not been hashed yet.
inline constexpr Digest kUnhashed{};

// A file, folder or link in a tree. A packed file is listed by its original path and size.
struct Entry {
  std::string path;
  FileType type = FileType::kFile;
  Form form;
  Permissions permissions;       // A manifest keeps only whether the owner may execute.
  Stamp stamp;                   // Of a file as it is stored. A manifest keeps only the size.
  Time purge_clock;              // When the purge began to count for a file.
  std::string target;            // Of a link.
  std::uint64_t hole_bytes = 0;  // About how much of a sparse file takes no room.
  std::uint64_t first_piece = 0;
  std::uint64_t original_size = 0;  // Of a packed file.

  bool is_file() const { return type == FileType::kFile; }
  bool is_executable() const { return is_file() && (permissions.mode & 0100) != 0; }
  std::uint64_t size() const { return form.is_packed() ? original_size : stamp.size; }
  std::string stored_path() const { return stage::stored_path(path, form); }

  static Entry from_status(std::string path, const FileStatus& status);
};

// What a tree holds: its entries in the order of their paths' bytes, so that a folder comes before
// all in it, and the digests of their pieces as far as they are known.
class Contents {
 public:
  static constexpr std::size_t kMaxEntries = 10'000'000;

  Contents() = default;
  explicit Contents(std::deque<Entry> entries);

  // Requires: `entry` comes after all others.
  void append(Entry entry, std::span<const Digest> pieces);

  const std::deque<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view path) const;
  std::size_t index_of(const Entry& entry) const;
  std::uint64_t files() const { return files_; }
  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t stored_bytes() const { return stored_bytes_; }
  // That of its packed files, which all have the same.
  Packing packing() const { return packing_; }

  std::span<Digest> pieces() { return pieces_; }  // Of all files, one after another.
  std::span<Digest> pieces_of(const Entry& entry);
  std::span<const Digest> pieces_of(const Entry& entry) const;
  bool is_hashed(const Entry& entry) const;

  // The identity of the content: names, link targets and bytes. Requires: all files are hashed.
  Digest id() const;

 private:
  void count(Entry& entry);

  std::deque<Entry> entries_;
  std::vector<Digest> pieces_;
  std::uint64_t files_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t stored_bytes_ = 0;
  Packing packing_ = Packing::kPlain;
};

std::vector<const Entry*> all_entries(const Contents& contents);
std::vector<const Entry*> files_in(const Contents& contents);
// Those at `paths`, with the folders above them.
std::vector<const Entry*> entries_at(const Contents& contents,
                                     const std::vector<std::string>& paths);

LoadedFiles loaded_files(const Contents& contents);

// Paths by how `found` departs from `expected`.
struct Differences {
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  std::vector<std::string> changed;
  std::vector<std::string> unread;  // Files that are the same as far as they have been hashed.
  std::vector<std::string> added;   // What set_aside_additions() has taken out of `extra`.

  // Nothing is known to differ, apart from `added`.
  bool agree() const { return missing.empty() && extra.empty() && changed.empty(); }
  bool identical() const { return agree() && unread.empty(); }
  // Files were changed or added, which a purge never does.
  bool is_edited() const { return !changed.empty() || !extra.empty(); }
  // It holds something that is not as expected, `added` included, so no policy may delete it.
  bool holds_other_data() const { return is_edited() || !added.empty(); }
  // Nothing that was expected is known to be missing or changed.
  bool has_all() const { return missing.empty() && changed.empty(); }

  void ignore_python_cache();
  // Does that, and moves what changes nothing for a loader of `expected` from `extra` to `added`.
  void set_aside_additions(const Contents& expected);

  // For when all that could be read has been.
  void count_unread_as_changed();

  std::string describe() const;  // "missing: a, b; changed: c"
};

Differences compare(const Contents& expected, const Contents& found);

}  // namespace stage
