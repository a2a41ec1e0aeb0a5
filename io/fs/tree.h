#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "io/base/error.h"
#include "io/engine/tasks.h"
#include "io/fs/folder.h"

namespace stage {

// Opens the folders below a root one name at a time, and keeps the last few open. With
// Links::kKeep, no link can lead it out of the root. Tasks may share one.
class Tree {
 public:
  static constexpr std::size_t kMaxOpenFolders = 16;
  static constexpr std::size_t kMaxNesting = 128;

  // `root` must outlive this.
  Tree(const Folder& root, Links links);

  const Folder& root() const { return root_; }
  std::shared_ptr<const Folder> folder(const std::string& path);
  std::shared_ptr<const Folder> folder_holding(const std::string& path);

 private:
  // The paths of open folders, the oldest first.
  struct Queue {
    std::size_t limit = 0;
    std::deque<std::string> paths;
  };

  std::shared_ptr<const Folder> open(const std::string& path, Queue& queue);

  const Folder& root_;
  const Links links_;
  std::map<std::string, std::shared_ptr<const Folder>> open_;
  // Apart, so that the way to a deep folder does not push out those that are in use.
  Queue asked_for_{kMaxOpenFolders - kMaxOpenFolders / 4, {}};
  Queue on_the_way_{kMaxOpenFolders / 4, {}};
  std::set<std::string> opening_;
  Condition opened_;
};

struct WalkEntry {
  const Folder& parent;
  const std::string& name;
  const std::string& path;  // From the root.
  const FileStatus& status;
};

// Calls `visit` for everything below `root` as it is found, in no order, from up to `depth` tasks
// at once. Enters a folder if `visit` returns true for it. Follows no link, opens only folders, and
// passes over what vanishes meanwhile.
// With `pass_over`, a folder that cannot be listed or looked into goes there, and ends nothing.
using PassOver = std::function<void(const std::string& folder, const Error& error)>;
void walk(const Folder& root, std::size_t depth, const std::function<bool(const WalkEntry&)>& visit,
          const PassOver& pass_over = {});

// Removes the folder `name` and all in it, following no link. It runs to its end even if the
// command has been asked to stop.
void remove_tree(const Folder& parent, const std::string& name, std::size_t depth);

// The same for an entry of any type.
void remove_entry(const Folder& parent, const std::string& name, std::size_t depth);

}  // namespace stage
