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

// A cache of open folders below a root. It opens them one name at a time, so with Links::kKeep no
// link can lead out of the root. Several tasks may use one Tree at once.
class Tree {
 public:
  static constexpr std::size_t kMaxOpenFolders = 16;
  static constexpr std::size_t kMaxNesting = 128;

  // `root` must outlive the Tree.
  Tree(const Folder& root, Links links);

  const Folder& root() const { return root_; }
  // These return the folder at the relative `path`, and the folder that contains `path`.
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
  // Ancestors have their own queue, so that opening a deep folder does not evict those in use.
  Queue requested_{kMaxOpenFolders - kMaxOpenFolders / 4, {}};
  Queue ancestors_{kMaxOpenFolders / 4, {}};
  std::set<std::string> opening_;
  Condition opened_;
};

struct WalkEntry {
  const Folder& parent;
  const std::string& name;
  const std::string& path;  // Relative to the root of the walk.
  const FileStatus& status;
};

// Calls `visit` for every entry below `root`, in no particular order, from up to `depth` tasks at
// once. Enters a folder if `visit` returns true for it. Follows no link, opens only folders, and
// skips entries that vanish meanwhile.
//
// A folder that cannot be read ends the walk with an exception, unless `on_unreadable` is given.
// That function is then told, and the walk goes on.
using OnUnreadable = std::function<void(const std::string& folder, const Error& error)>;
void walk(const Folder& root, std::size_t depth, const std::function<bool(const WalkEntry&)>& visit,
          const OnUnreadable& on_unreadable = {});

// Removes the folder `name` with all its contents, following no link. `depth` is as for walk(). The
// removal runs to its end even if the command has been asked to stop.
void remove_tree(const Folder& parent, const std::string& name, std::size_t depth);

// As remove_tree(), for an entry of any type.
void remove_entry(const Folder& parent, const std::string& name, std::size_t depth);

}  // namespace stage
