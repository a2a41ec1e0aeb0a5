#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/engine/request.h"

namespace stage {

// Follows the changes to a real folder, and can then put it in any state that a power cut could
// have left: each change that was not synced is there, or not.
//
// A sync covers the bytes and mode of one file, or the names in one folder. A rename happens whole,
// and changes to one name or one entry keep their order. Bytes that a failed sync was to cover
// never become durable. Files keep their inodes and times through a cut, even if their bytes do
// not.
class SimulatedDisk {
 public:
  using Moment = std::size_t;
  using Survives = std::function<bool()>;  // Asked of each change that was not synced.

  // All that `root` holds now is durable. Needs the serial engine.
  explicit SimulatedDisk(std::string root);

  // For Spy::before and Spy::after.
  void begin(const Request& request);
  void end(Request& request);

  // Each change and each sync takes one.
  Moment now() const { return log_.size(); }
  // From the start until a cut.
  bool is_following() const { return is_following_; }

  // Makes the folder what it is after a cut at `moment` and a reboot.
  void cut_power(Moment moment, const Survives& survives);
  // Makes it what it was at first, and follows it afresh.
  void start_over();

  std::function<bool(const std::string& path)> ignores_sync;  // Optional.

 private:
  using Node = std::size_t;
  using Slot = std::pair<Node, std::string>;  // A folder, and a name in it.

  struct Inode {
    struct stat status{};
    std::string bytes;  // Or a link's target.
  };
  struct State {
    std::vector<Inode> inodes;  // The first is the root.
    std::map<Slot, Node> names;
  };
  struct Change {
    Op op{};
    Node node = 0;
    std::optional<Slot> from;  // A name that goes.
    std::optional<Slot> to;    // A name that comes.
    std::uint64_t number = 0;  // An offset, a size or a mode.
    std::string bytes;
    std::optional<struct stat> status;  // Afterwards.
    std::optional<Moment> durable_at;
    bool is_doomed = false;
  };
  struct Disguise {
    struct stat shown{};
    timespec real_ctime{};
  };

  Node scan(const std::string& path);
  Node node_of(int fd, const std::string& name = {}) const;
  Slot slot_of(int fd, const std::string& name) const;
  void follow_names(const Request& request);
  void follow_sync(const Request& request, Moment began);
  std::vector<bool> choose(Moment moment, const Survives& survives) const;
  void lay_out(const State& state);
  void lay_out(const State& state, Node folder, const std::string& path,
               std::map<Node, std::string>& made);
  void disguise(struct statx& status) const;

  const std::string root_;
  State first_;
  std::size_t first_inodes_ = 0;  // The later ones of `first_` have no name at first.
  std::map<Slot, Node> names_;    // As they are now.
  std::map<ino_t, Node> by_inode_;
  std::map<ino_t, Disguise> disguises_;
  std::vector<Change> log_;
  std::map<const Request*, Moment> began_;
  bool is_following_ = true;
};

}  // namespace stage
