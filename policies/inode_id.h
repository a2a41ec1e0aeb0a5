#pragma once

#include <cstdint>

namespace stage {

// Identifies a file or folder across renames, and alike on every node. The device number is left
// out, because it differs between nodes.
struct InodeId {
  std::uint64_t inode = 0;  // 0 if the file is absent.
  // 0 if the file system reports no birth time. A later file may then get the same id.
  std::int64_t birth_ns = 0;

  bool operator==(const InodeId&) const = default;
  bool is_set() const { return inode != 0; }

  // Whether both ids can be of one file. A birth time that only one of them has is ignored.
  bool matches(const InodeId& other) const {
    return is_set() && inode == other.inode &&
           (birth_ns == other.birth_ns || birth_ns == 0 || other.birth_ns == 0);
  }

  // Whether equal birth times prove that both ids are of one file.
  bool is_surely(const InodeId& other) const { return birth_ns != 0 && *this == other; }
};

}  // namespace stage
