#include "io/fs/tree.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

using Visit = std::function<bool(const WalkEntry&)>;

// The deepest allowed item may itself lie deep inside a run, a draft or the trash.
constexpr std::size_t kMaxDepth = 2 * Tree::kMaxNesting;

bool is_too_deep(const std::string& folder) {
  return static_cast<std::size_t>(std::ranges::count(folder, '/')) >= kMaxDepth;
}

// One parallel walk of a tree. See walk().
class Walk {
 public:
  Walk(const Folder& root, std::size_t depth, const Visit& visit, OnUnreadable on_unreadable = {})
      : tree_(root, Links::kKeep),
        visit_(visit),
        on_unreadable_(std::move(on_unreadable)),
        group_(root.scheduler(), depth) {}

  void run() {
    do {
      while (!unlisted_.empty()) {
        std::string path = std::move(unlisted_.back());
        unlisted_.pop_back();
        group_.spawn([this, path = std::move(path)] { list(path); });
      }
    } while (group_.wait_for_one());
  }

 private:
  void fail(const std::string& folder, const Error& error) const {
    if (error.code() == ENOENT) return;
    if (!on_unreadable_ || error.failure() == Failure::kStopped) throw Error(error);
    on_unreadable_(folder, error);
  }

  void list(const std::string& path) {
    std::shared_ptr<const Folder> folder;
    try {
      folder = tree_.folder(path);
    } catch (const Error& error) {
      return fail(path, error);
    }
    folder->for_each_name([&](const std::string& name) {
      auto task = [this, folder, name, entry = join(path, name)] { look(*folder, name, entry); };
      // If listing tasks waited for a free slot in the group, they could wait for each other for
      // ever.
      if (group_.is_full()) {
        task();
      } else {
        group_.spawn(std::move(task));
      }
    });
  }

  void look(const Folder& parent, const std::string& name, const std::string& path) {
    std::optional<FileStatus> status;
    try {
      status = parent.status_of(name);
    } catch (const Error& error) {
      return fail(parent_of(path), error);
    }
    if (status && visit_({parent, name, path, *status}) && status->type == FileType::kFolder) {
      unlisted_.push_back(path);
    }
  }

  Tree tree_;
  const Visit& visit_;
  const OnUnreadable on_unreadable_;
  std::vector<std::string> unlisted_{""};
  TaskGroup group_;
};

}  // namespace

Tree::Tree(const Folder& root, Links links)
    : root_(root), links_(links), opened_(root.scheduler()) {}

std::shared_ptr<const Folder> Tree::folder(const std::string& path) {
  return open(path, requested_);
}

std::shared_ptr<const Folder> Tree::open(const std::string& path, Queue& queue) {
  if (path.empty()) return {std::shared_ptr<void>(), &root_};  // Points without owning.
  while (opening_.contains(path)) opened_.wait();
  if (const auto found = open_.find(path); found != open_.end()) return found->second;
  if (is_too_deep(path)) {
    throw Error(
        Failure::kUsage,
        root_.path_of(path) + " is more than " + std::to_string(kMaxDepth) + " folders deep",
        "flatten it, or leave it out with --exclude");
  }

  std::shared_ptr<const Folder> result;
  opening_.insert(path);
  const auto done_opening = [&] {
    opening_.erase(path);
    opened_.notify_all();
  };
  try {
    result = std::make_shared<Folder>(
        open(parent_of(path), ancestors_)->open_folder(name_of(path), links_));
  } catch (...) {
    done_opening();
    throw;
  }
  done_opening();
  open_.emplace(path, result);
  queue.paths.push_back(path);
  if (queue.paths.size() > queue.limit) {
    // Closing a folder lets other tasks run. So the evicted folder is destroyed only at the end of
    // this block, when the map and the queue agree again.
    const auto closing = open_.extract(queue.paths.front());
    queue.paths.pop_front();
  }
  return result;
}

std::shared_ptr<const Folder> Tree::folder_holding(const std::string& path) {
  return folder(parent_of(path));
}

void walk(const Folder& root, std::size_t depth, const Visit& visit,
          const OnUnreadable& on_unreadable) {
  Walk(
      root, depth,
      [&](const WalkEntry& entry) {
        root.scheduler().check_stop();
        return visit(entry);
      },
      on_unreadable)
      .run();
}

void remove_tree(const Folder& parent, const std::string& name, std::size_t depth) {
  if (const std::optional<Folder> root = parent.find_folder(name)) {
    std::vector<std::string> folders;
    // In the trash, a tree may lie deeper than a Tree reaches. Those parts get a walk of their own.
    std::vector<std::string> too_deep;
    Walk(*root, depth, [&](const WalkEntry& entry) {
      if (entry.status.type != FileType::kFolder) {
        entry.parent.remove_file(entry.name);
        return false;
      }
      if ((entry.status.mode & 0700) != 0700) entry.parent.open_entry(entry.name).set_mode(0700);
      (is_too_deep(entry.path) ? too_deep : folders).push_back(entry.path);
      return !is_too_deep(entry.path);
    }).run();
    for (const std::string& path : too_deep) {
      const std::shared_ptr<const Folder> holder = Tree(*root, Links::kKeep).folder_holding(path);
      remove_tree(*holder, name_of(path), depth);
    }
    std::ranges::sort(folders, std::greater<>());
    Tree tree(*root, Links::kKeep);
    for (const std::string& path : folders) {
      tree.folder_holding(path)->remove_empty_folder(name_of(path));
    }
  }
  parent.remove_empty_folder(name);
}

void remove_entry(const Folder& parent, const std::string& name, std::size_t depth) {
  const std::optional<FileStatus> status = parent.status_of(name);
  if (!status || status->type != FileType::kFolder) return parent.remove_file(name);
  if ((status->mode & 0700) != 0700) parent.open_entry(name).set_mode(0700);
  remove_tree(parent, name, depth);
}

}  // namespace stage
