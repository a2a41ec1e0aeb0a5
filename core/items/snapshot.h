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

// A sum over files.
struct Usage {
  Amount size;
  Time purge_clock = Time::max();  // Of the oldest.
  Time last_change = Time::min();
  // Differs once any name or stamp does. It stays the same when the whole is renamed.
  Fingerprint fingerprint;
  bool is_mine = true;  // All of it.

  Usage& operator+=(const Usage& other);
};

// The names and stamps of a tree, from one walk. As a View it answers from memory where it can.
class Snapshot final : public View {
 public:
  enum class Purpose : std::uint8_t {
    kReport,  // Only sizes and times are wanted.
    kDecide,  // What is read from now on may decide a deletion, so the constructor waits the tick
              // out.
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
  // Null if it was not seen.
  const Node* node(const std::string& path) const;
  // By name.
  std::span<const Node> children(const std::string& folder) const;
  // Of all at and under `path`. Throws what the walk met there, if it could not see it all.
  Usage usage(const std::string& path) const;
  const std::vector<std::string>& links() const { return links_; }
  // Makes a TreeState of a usage() of this snapshot. Nothing unless the purpose is kDecide.
  std::optional<TreeState> state_of(const Usage& usage) const {
    return state_ ? std::optional(state_->of_part(usage.fingerprint)) : std::nullopt;
  }
  // Passes on everything at or under `path` that is no folder, with its path.
  using Visit = std::function<void(const std::string&, const Node&)>;
  void for_each_leaf(const std::string& path, const Visit& visit) const;

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::optional<std::string> link_target(const std::string& path) const override;
  std::unique_ptr<Bytes> open(const std::string& path) const override {
    return storage_.open(path);
  }
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    storage_.for_each(count, body);
  }
  Time now() const override { return storage_.now(); }

 private:
  struct Listed {
    std::vector<Node> nodes;
    std::optional<Error> failure;
  };

  void walk_root(Context& context, Fingerprint& seen);
  const Listed* listed(const std::string& folder) const;
  Usage add_up(const std::string& path, const Node& node, bool is_top) const;

  StorageView storage_;
  const std::string root_;
  std::optional<Node> root_node_;
  std::vector<std::string> links_;
  std::unordered_map<std::string, Listed> folders_;
  std::optional<TreeState> state_;
};

// Of all at and under the resolved `paths`, by a walk of their own.
Usage usage_now(Context& context, const std::vector<std::string>& paths);
// The state of the same files, to be compared with the fingerprint of a later usage_now().
TreeState state_now(Context& context, const std::vector<std::string>& paths);

}  // namespace stage
