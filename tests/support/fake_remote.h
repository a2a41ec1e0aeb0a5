#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/remotes/transport.h"
#include "support/scratch.h"

namespace stage {

// A remote that lives in memory, for commands that run in a Sandbox. It behaves as rsync and sftp
// do on a file system, or as rclone does on an object store. Its transports reach local files by
// the command's engine, so a Spy sees those requests and a SimulatedDisk follows them.
class FakeRemote {
 public:
  enum Kind : std::uint8_t { kFileSystem, kObjectStore };

  // A point in a transport's operation. There may be one kHalfWay for each file or entry.
  struct Point {
    enum Phase : std::uint8_t { kBefore, kHalfWay, kAfter };

    std::string operation;  // The name of the Transport's function.
    std::string path;
    Phase phase = kBefore;
  };

  // A file, folder or link. As with an inode, whoever holds one follows it through renames.
  struct Node {
    FileType type = FileType::kFolder;
    std::string bytes;  // Or the target of a link.
    bool is_executable = false;
    bool is_synced = false;
    std::int64_t mtime_ns = 0;
    std::map<std::string, std::shared_ptr<Node>> children;
  };

  explicit FakeRemote(Kind the_kind) : kind(the_kind) {}

  // For Caller::open_transport.
  std::shared_ptr<Transport> open_transport(Context& context, const Remote& remote);

  // Null if there is no such entry. Does not follow links.
  std::shared_ptr<Node> find(const std::string& path) const;
  // Writes synced files. A file that exists is overwritten in place.
  void put(const std::string& path, const Sample& tree);
  void erase(const std::string& path) const;
  // The tree at `path` without its .stage folder, or for a file its bytes under the empty path.
  // A file that a power cut could damage reads as "<not synced>".
  Sample get(const std::string& path) const;

  // Notes what the remote holds, and makes it hold that again.
  void save();
  void restore();

  const Kind kind;
  // Optional. Is called at each point. It can fail the operation by throwing, or do anything else
  // while the command stands still.
  std::function<void(const Point&)> at_each_point;
  // Whether a rename that has worked returns false, as when it is tried again after a lost answer.
  bool loses_answers_to_renames = false;
  // Whether the names that the next transports write seem to come from a process on another host.
  bool disguises_writer = false;
  std::uint64_t bytes_fetched = 0;

 private:
  class FakeTransport;

  void touch(Node& file);

  std::shared_ptr<Node> root_ = std::make_shared<Node>();
  std::shared_ptr<Node> saved_;
  std::int64_t seconds_ = 0;  // The remote's clock, which is decades behind, so nothing is fresh.
};

}  // namespace stage
