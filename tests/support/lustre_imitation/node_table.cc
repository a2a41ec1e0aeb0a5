#include "node_table.h"

namespace imitation {

NodeTable::NodeTable(Descriptor root) {
  const ino_t inode = root.status().st_ino;
  remember(std::move(root), inode);
}

fuse_ino_t NodeTable::remember(Descriptor handle, ino_t inode) {
  const std::scoped_lock lock{mutex_};
  const auto [entry, is_new] = ids_.try_emplace(inode, next_id_);
  if (is_new) nodes_.emplace(next_id_++, Node{.handle = std::move(handle), .inode = inode});
  ++nodes_.at(entry->second).lookups;
  return entry->second;
}

std::optional<ino_t> NodeTable::forget(fuse_ino_t id, std::uint64_t lookups) {
  const std::scoped_lock lock{mutex_};
  Node& node = nodes_.at(id);
  node.lookups -= lookups;
  if (node.lookups > 0) return std::nullopt;

  const ino_t inode = node.inode;
  const bool is_removed = node.handle.status().st_nlink == 0;
  ids_.erase(inode);
  nodes_.erase(id);
  return is_removed ? std::optional{inode} : std::nullopt;
}

const Node& NodeTable::at(fuse_ino_t id) const {
  const std::scoped_lock lock{mutex_};
  return nodes_.at(id);
}

}  // namespace imitation
