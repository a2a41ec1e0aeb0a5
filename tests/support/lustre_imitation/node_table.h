#pragma once

#include <fuse_lowlevel.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "posix.h"

namespace imitation {

// A file or folder that the kernel knows of. It is held by descriptor and not by name, so it
// outlives a rename or an unlink.
struct Node {
  Descriptor handle;  // O_PATH.
  ino_t inode;
  std::uint64_t lookups;
};

// The nodes that the kernel knows of, one per inode of the backing file system. Thread-safe.
class NodeTable {
 public:
  explicit NodeTable(Descriptor root);

  // Counts one lookup of the file behind `handle`, whose inode number is `inode`.
  fuse_ino_t remember(Descriptor handle, ino_t inode);

  // Takes back `lookups`. If that ends a removed file, returns its inode number, which the backing
  // file system may now give to another.
  std::optional<ino_t> forget(fuse_ino_t id, std::uint64_t lookups);

  // Valid while the kernel has a request on `id` under way.
  const Node& at(fuse_ino_t id) const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<fuse_ino_t, Node> nodes_;
  std::unordered_map<ino_t, fuse_ino_t> ids_;
  fuse_ino_t next_id_ = FUSE_ROOT_ID;
};

}  // namespace imitation
