#include "io/fs/links.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <vector>

#include "io/base/error.h"
#include "io/base/path.h"
#include "io/engine/scheduler.h"

namespace stage {
namespace {

constexpr std::size_t kMaxLinks = 40;  // As in the kernel.

// Opens the entry `name` in the folder `fd` with O_PATH, without following a link. `path` is for
// messages.
int open_path_only(Scheduler& scheduler, int fd, const std::string& name, int flags,
                   const std::string& path) {
  const auto result =
      static_cast<int>(scheduler.perform({.op = Op::kOpen,
                                          .fd = fd,
                                          .name = name.c_str(),
                                          .flags = flags | O_PATH | O_NOFOLLOW | O_CLOEXEC}));
  if (result == -ENOTDIR) {
    throw Error(Failure::kNotFound, "cannot enter " + path + ": a link or a file is in its place",
                "check who replaced the folder, then run the command again", ENOTDIR);
  }
  if (result < 0) throw Error::from_errno(-result, "open", path);
  return result;
}

}  // namespace

Folder enter_resolved(const Folder& disk, const std::string& path) {
  STAGE_CHECK(path.starts_with('/'));
  if (path == "/") return disk.enter_folder(path);
  Folder folder = Folder::anywhere(disk.scheduler());
  int fd = AT_FDCWD;
  std::string reached = "/";
  for (const std::string& name : split_path(path)) {
    reached = join(reached, name);
    fd =
        open_path_only(disk.scheduler(), fd, fd == AT_FDCWD ? reached : name, O_DIRECTORY, reached);
    folder = Folder(disk.scheduler(), fd, reached);
  }
  return folder;
}

Folder open_resolved(const Folder& disk, const std::string& path) {
  if (path == "/") return disk.open_folder(path);
  return enter_resolved(disk, parent_of(path)).open_folder(name_of(path));
}

Link examine_link(const Folder& disk, const std::string& path) {
  const Folder link(disk.scheduler(), open_path_only(disk.scheduler(), AT_FDCWD, path, 0, path),
                    path);
  const FileStatus status = link.status();
  if (status.type != FileType::kLink) throw ChangedError(path);
  return {status.owner, link.read_link("")};
}

ResolvedPath resolve_path(const Folder& disk, const std::string& start, const std::string& path,
                          const SeeLink& see) {
  ResolvedPath resolved{.path = start};
  std::vector<std::string> ahead;  // The names still to resolve, in reverse order.
  const auto go_through = [&](const std::string& way) {
    if (way.starts_with('/')) resolved.path = "/";
    const std::vector<std::string> names = split_path(way);
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };
  go_through(path);
  while (!ahead.empty()) {
    const std::string next =
        ahead.back() == ".." ? parent_of(resolved.path) : join(resolved.path, ahead.back());
    ahead.pop_back();
    resolved.status = disk.status_of(next);
    if (!resolved.status || resolved.status->type != FileType::kLink) {
      resolved.path = next;
      continue;
    }
    if (resolved.link_owners.size() == kMaxLinks) throw Error::from_errno(ELOOP, "follow", next);
    const Link link = examine_link(disk, next);
    resolved.link_owners.push_back(link.owner);
    if (see) see(next, link);
    resolved.status.reset();
    go_through(link.target);
  }
  if (!resolved.status) resolved.status = disk.status_of(resolved.path);
  return resolved;
}

bool may_have_other_names(const Folder& disk, const std::string& path, const FileStatus& status) {
  struct statx raw{};
  const std::int64_t result = disk.scheduler().perform({.op = Op::kStat,
                                                        .fd = AT_FDCWD,
                                                        .name = path.c_str(),
                                                        .flags = AT_SYMLINK_NOFOLLOW,
                                                        .data = &raw});
  if (result < 0) throw Error::from_errno(static_cast<int>(-result), "look at", path);
  return raw.stx_nlink > 1 || raw.stx_ino != status.stamp.inode;
}

ResolvedPath resolve_path(const Folder& disk, const std::string& path) {
  STAGE_CHECK(path.starts_with('/'));
  return resolve_path(disk, "/", path);
}

}  // namespace stage
