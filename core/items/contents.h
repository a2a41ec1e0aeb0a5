#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include "core/items/form.h"
#include "core/tiers/own_names.h"
#include "io/base/error.h"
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
  Form form;                        // Whether the file is packed on storage.
  std::uint32_t owner = 0;          // A manifest does not keep it.
  Permissions permissions;          // A manifest keeps only whether the owner may execute.
  Stamp stamp;                      // The stamp of the stored file. A manifest keeps only the size.
  Time purge_clock;                 // The time from which the purge counts the file's age.
  std::string target;               // The text of a link.
  std::uint64_t hole_bytes = 0;     // About how much of a sparse file takes no room.
  std::uint64_t first_piece = 0;    // Where the file's digests start in Contents::pieces().
  std::uint64_t original_size = 0;  // The size of a packed file once it is unpacked.

  bool is_file() const { return type == FileType::kFile; }
  bool is_executable() const { return is_file() && (permissions.mode & 0100) != 0; }
  std::uint64_t size() const { return form.is_packed() ? original_size : stamp.size; }
  std::string stored_path() const { return stage::stored_path(path, form); }

  static Entry from_status(std::string path, const FileStatus& status);
};

// The entries of a tree, with the digests of their pieces as far as those are known. Entries are
// sorted by the bytes of their paths, so a folder comes before everything in it.
class Contents {
 public:
  static constexpr std::size_t kMaxEntries = 10'000'000;

  Contents() = default;
  explicit Contents(std::deque<Entry> entries);

  // Requires: `entry` comes after all others.
  void append(Entry entry, std::span<const Digest> pieces);

  // Hands each entry to `take`, in order and with its index, and frees its memory.
  void drain(const std::function<void(std::size_t, Entry, std::span<const Digest>)>& take) &&;

  const std::deque<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view path) const;
  std::size_t index_of(const Entry& entry) const;
  std::uint64_t files() const { return files_; }
  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t stored_bytes() const { return stored_bytes_; }
  // The compression format of the packed files. They all use the same one.
  Packing packing() const { return packing_; }

  std::span<Digest> pieces() { return pieces_; }  // The digests of all files, in order.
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

// The error for a piece that no longer has the digest that is known for it.
Error changed_piece(const std::string& path, std::uint64_t index);

std::vector<const Entry*> all_entries(const Contents& contents);
std::vector<const Entry*> files_in(const Contents& contents);
// The entries at `paths`, and those of the folders above them.
std::vector<const Entry*> entries_at(const Contents& contents,
                                     const std::vector<std::string>& paths);

LoadedFiles loaded_files(const Contents& contents);

// The paths at which a tree differs from what was expected, sorted by how they differ.
struct Differences {
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  std::vector<std::string> changed;
  std::vector<std::string> unread;  // Files that are the same as far as they have been hashed.
  std::vector<std::string> added;   // Extra files that change nothing for a loader.

  // Nothing is known to differ, apart from `added`.
  bool agree() const { return missing.empty() && extra.empty() && changed.empty(); }
  bool identical() const { return agree() && unread.empty(); }
  // Files were changed or added, which a purge never does.
  bool is_edited() const { return !changed.empty() || !extra.empty(); }
  // The tree holds data that was not expected, harmless or not, so no policy may delete it.
  bool holds_other_data() const { return is_edited() || !added.empty(); }
  // Nothing that was expected is known to be missing or changed.
  bool has_all() const { return missing.empty() && changed.empty(); }

  void ignore_python_cache();
  // Ignores Python's cache, and moves the paths that change nothing for a loader of `expected` from
  // `extra` to `added`.
  void set_aside_additions(const Contents& expected);

  // Counts all extra paths as added, except the sorted `edits`.
  void count_extra_as_added(const std::vector<std::string>& edits);

  // Call this after hashing: a file that is still unread could not be read.
  void count_unread_as_changed();

  std::string describe() const;  // "missing: a, b; changed: c"
};

Differences compare(const Contents& expected, const Contents& found);
// As compare(), for when `found` is only a part of the tree: nothing is missing.
Differences compare_found(const Contents& expected, const Contents& found);

}  // namespace stage
