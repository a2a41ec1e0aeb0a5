#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/stored_json.h"
#include "io/fs/file.h"

namespace stage {

// What a file or folder keeps through a rename, and what every node sees of it alike.
// Device numbers are not among that.
struct FileId {
  std::uint64_t inode = 0;  // 0 for one that is absent.
  std::int64_t birth_ns =
      0;  // Where the file system gives none, a later file may have the same id.

  bool operator==(const FileId&) const = default;
  bool is_set() const { return inode != 0; }
  // Also if only one of the two was taken on a node that gives birth times.
  bool matches(const FileId& other) const;
  bool is_surely(const FileId& other) const { return birth_ns != 0 && *this == other; }

  static FileId of(const std::optional<FileStatus>& status);
  static FileId decode(const StoredJson& json, const std::string& prefix);
  void encode(nlohmann::ordered_json& json, const std::string& prefix) const;
};

}  // namespace stage
