#include "core/items/snapshot.h"

#include <algorithm>
#include <array>

#include "core/items/listing.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/tree.h"

namespace stage {

Usage& Usage::operator+=(const Usage& other) {
  size += other.size;
  purge_clock = std::min(purge_clock, other.purge_clock);
  last_change = std::max(last_change, other.last_change);
  fingerprint += other.fingerprint;
  is_mine = is_mine && other.is_mine;
  return *this;
}

Snapshot::Snapshot(Context& context, std::string root, Purpose purpose)
    : StorageView(context), root_(std::move(root)) {
  Fingerprint seen;
  walk_root(context, seen);
  if (purpose == Purpose::kDecide) state_.emplace(context, seen);
}

void Snapshot::walk_root(Context& context, Fingerprint& seen) {
  const auto to_node = [&](const std::string& name, const FileStatus& status) {
    seen.add({}, status.stamp, status.type);
    return Node{name, status.stamp, status.atime_ns, status.type, context.is_mine(status)};
  };
  const std::optional<FileStatus> status = context.disk.status_of(root_);
  if (!status) return;
  root_node_ = to_node(name_of(root_), *status);
  const std::optional<Folder> top = context.disk.find_folder(root_);
  if (!top) return;
  folders_[root_];
  std::size_t count = 0;
  const auto visit = [&](const WalkEntry& found) {
    check_limits(root_, count++, {});
    folders_[found.parent.path()].nodes.push_back(to_node(found.name, found.status));
    if (found.status.type == FileType::kLink) links_.push_back(found.parent.path_of(found.name));
    if (found.status.type != FileType::kFolder || is_own_name(found.name)) return false;
    folders_[found.parent.path_of(found.name)];
    return true;
  };
  walk(*top, context.depth(), visit, [&](const std::string& folder, const Error& error) {
    folders_[join(root_, folder)].failure = error;
  });
  std::ranges::sort(links_);
  for (auto& folder : folders_) std::ranges::sort(folder.second.nodes, {}, &Node::name);
}

const Snapshot::Listed* Snapshot::listed(const std::string& folder) const {
  const auto found = folders_.find(folder);
  if (found == folders_.end()) return nullptr;
  if (found->second.failure) throw Error(*found->second.failure);
  return &found->second;
}

std::span<const Snapshot::Node> Snapshot::children(const std::string& folder) const {
  const Listed* found = listed(folder);
  return found != nullptr ? found->nodes : std::span<const Node>();
}

const Snapshot::Node* Snapshot::node(const std::string& path) const {
  if (path == root_) return root_node_ ? &*root_node_ : nullptr;
  const std::span<const Node> nodes = children(parent_of(path));
  const std::string name = name_of(path);
  const auto found = std::ranges::lower_bound(nodes, name, {}, &Node::name);
  return found != nodes.end() && found->name == name ? &*found : nullptr;
}

Usage Snapshot::usage(const std::string& path) const {
  const Node* top = node(path);
  return top != nullptr ? add_up(path, *top, true) : Usage();
}

// `path` is needed only for a folder. The name and ctime of the top are left out of the
// fingerprint, since the rename into the trash changes them.
Usage Snapshot::add_up(const std::string& path, const Node& node, bool is_top) const {
  const Time modified = time_from_ns(node.stamp.mtime_ns);
  Usage usage{.last_change = modified, .is_mine = node.is_mine};
  const std::string_view name = is_top ? std::string_view() : node.name;
  if (node.type != FileType::kFolder) {
    if (node.type == FileType::kFile) {
      usage.size = {node.stamp.size, 1};
      usage.purge_clock = node.purge_clock();
    }
    Stamp stamp = node.stamp;
    if (is_top) stamp.ctime_ns = 0;
    usage.fingerprint.add(name, stamp, node.type);
    return usage;
  }
  for (const Node& child : children(path)) {
    if (is_own_name(child.name)) continue;
    usage += add_up(child.type == FileType::kFolder ? join(path, child.name) : "", child, false);
  }
  const Fingerprint inside = std::exchange(usage.fingerprint, {});
  usage.fingerprint.add_folder(name, node.stamp.inode, inside);
  return usage;
}

void Snapshot::for_each_leaf(const std::string& path, const Visit& visit) const {
  const Node* top = node(path);
  if (top != nullptr && top->type != FileType::kFolder) return visit(path, *top);
  for (const Node& child : children(path)) {
    if (is_own_name(child.name)) continue;
    if (child.type == FileType::kFolder) {
      for_each_leaf(join(path, child.name), visit);
    } else {
      visit(join(path, child.name), child);
    }
  }
}

std::optional<FileFacts> Snapshot::facts(const std::string& path) const {
  const Node* found = node(path);
  if (found == nullptr ? listed(parent_of(path)) == nullptr : found->type == FileType::kLink)
    return StorageView::facts(path);
  if (found == nullptr || found->type == FileType::kSpecial) return std::nullopt;
  return FileFacts{found->type == FileType::kFolder, found->stamp.size,
                   time_from_ns(found->stamp.mtime_ns)};
}

std::vector<std::string> Snapshot::names(const std::string& folder) const {
  const Listed* found = listed(folder);
  if (found == nullptr) {
    const std::optional<FileFacts> known = facts(folder);
    return known && known->is_folder ? StorageView::names(folder) : std::vector<std::string>();
  }
  std::vector<std::string> names;
  names.reserve(found->nodes.size());
  for (const Node& child : found->nodes) names.push_back(child.name);
  return names;
}

std::optional<std::string> Snapshot::link_target(const std::string& path) const {
  const Node* found = node(path);
  if (found != nullptr && found->type != FileType::kLink) return std::nullopt;
  return StorageView::link_target(path);
}

Usage usage_now(Context& context, const std::vector<std::string>& paths) {
  Usage usage;
  for (const std::string& path : paths) usage += Snapshot(context, path).usage(path);
  return usage;
}

TreeState state_now(Context& context, const std::vector<std::string>& paths) {
  return {context, usage_now(context, paths).fingerprint};
}

}  // namespace stage
