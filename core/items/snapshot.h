#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/items/storage_view.h"
#include "core/items/tree_state.h"
#include "io/base/error.h"
#include "policies/room.h"

namespace stage {

// Totals over some files and folders.
struct Usage {
  Amount size;
  Time purge_clock = Time::max();  // The earliest among the files.
  Time last_change = Time::min();
  // Covers every name and stamp, but stays the same when the top file or folder is renamed.
  Fingerprint fingerprint;
  bool is_mine = true;  // Whether the caller owns all of them.

  Usage& operator+=(const Usage& other);
};

// The names and stamps of a tree, from one walk. As a View it answers from memory, and asks storage
// only about links and paths outside the tree. Unlike a Listing, it goes on past folders that
// cannot be read, and has no room for digests, so that it can hold a whole tier.
class Snapshot final : public StorageView {
 public:
  enum class Purpose : std::uint8_t {
    kReport,  // Only sizes and times are wanted.
    kDecide,  // Deletions may rest on it, so the constructor waits until the tick is over.
  };

  struct Node {
    std::string name;
    Stamp stamp;
    std::int64_t atime_ns = 0;
    FileType type = FileType::kFile;
    bool is_mine = false;

    Time purge_clock() const {
      return purge_clock_start(time_from_ns(atime_ns), time_from_ns(stamp.mtime_ns));
    }
  };

  // The resolved `root` may be a file, or absent. No link is followed, and no `.stage` is entered.
  Snapshot(Context& context, std::string root, Purpose purpose = Purpose::kReport);

  const std::string& root() const { return root_; }
  // Returns null if the walk did not see `path`.
  const Node* node(const std::string& path) const;
  // The entries of `folder`, sorted by name.
  std::span<const Node> children(const std::string& folder) const;
  // The totals of everything at and under `path`. If the walk failed there, throws that error.
  Usage usage(const std::string& path) const;
  const std::vector<std::string>& links() const { return links_; }
  // Makes a TreeState of a usage() of this snapshot. Nothing unless the purpose is kDecide.
  std::optional<TreeState> state_of(const Usage& usage) const {
    return state_ ? std::optional(state_->of_part(usage.fingerprint)) : std::nullopt;
  }
  // Calls `visit` for everything at or under `path` that is not a folder.
  using Visit = std::function<void(const std::string&, const Node&)>;
  void for_each_leaf(const std::string& path, const Visit& visit) const;

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::optional<std::string> link_target(const std::string& path) const override;

 private:
  struct Listed {
    std::vector<Node> nodes;
    std::optional<Error> failure;
  };

  void walk_root(Context& context, Fingerprint& seen);
  const Listed* listed(const std::string& folder) const;
  Usage add_up(const std::string& path, const Node& node, bool is_top) const;

  const std::string root_;
  std::optional<Node> root_node_;
  std::vector<std::string> links_;
  std::unordered_map<std::string, Listed> folders_;
  std::optional<TreeState> state_;
};

// Walks the resolved `paths`, and returns the totals of everything at and under them.
Usage usage_now(Context& context, const std::vector<std::string>& paths);
// The state of the same files, to be compared with the fingerprint of a later usage_now().
TreeState state_now(Context& context, const std::vector<std::string>& paths);

}  // namespace stage
