#include "io/fs/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>

#include "io/base/error.h"
#include "io/base/mounts.h"
#include "io/fs/nfs.h"
#include "io/fs/stripes.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

constexpr std::size_t kListBytes = std::size_t{64} << 10;
constexpr std::size_t kLongListBytes = std::size_t{256} << 10;  // Once a folder has proved long.

constexpr std::uint32_t kXfs = 0x58465342;
constexpr std::uint32_t kLustre = 0x0BD00BD0;
constexpr std::uint32_t kGpfs = 0x47504653;
constexpr std::uint32_t kBeeGfs = 0x19830326;
constexpr std::uint32_t kCeph = 0x00C36400;
constexpr std::array<std::uint32_t, 4> kLocalTypes{EXT4_SUPER_MAGIC, kXfs, BTRFS_SUPER_MAGIC,
                                                   TMPFS_MAGIC};
constexpr std::array<std::uint32_t, 5> kNetworkTypes{kLustre, kGpfs, kBeeGfs, kCeph,
                                                     NFS_SUPER_MAGIC};

bool syncfs_reports_errors() { return ::strverscmp(kernel_release().c_str(), "5.8") >= 0; }

int flags_for(Links links) { return links == Links::kKeep ? O_NOFOLLOW : 0; }
int flags_for(Caching caching) { return caching == Caching::kDirect ? O_DIRECT : 0; }

// O_NONBLOCK keeps the open from hanging if the file has been replaced by a FIFO.
constexpr int kReadFile = O_RDONLY | O_NOATIME | O_NONBLOCK | O_NOCTTY;
constexpr int kReadFolder = O_RDONLY | O_NOATIME | O_DIRECTORY;

// Returns nothing if there is no such entry, or if it cannot be looked at.
std::optional<std::uint64_t> inode_of(const Folder& folder, const std::string& name) {
  try {
    const std::optional<FileStatus> status = folder.status_of(name);
    return status ? std::optional(status->stamp.inode) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Whether `name` is a folder whose only files are deleted ones that NFS keeps until they are
// closed.
bool holds_only_nfs_leftovers(const Folder& parent, const std::string& name,
                              std::size_t nesting = 0) {
  const std::optional<Folder> folder =
      nesting <= Tree::kMaxNesting ? parent.find_folder(name) : std::nullopt;
  if (!folder) return false;
  return std::ranges::all_of(folder->names(), [&](const std::string& inside) {
    return is_deleted_but_open(inside) || holds_only_nfs_leftovers(*folder, inside, nesting + 1);
  });
}

}  // namespace

Folder Folder::anywhere(Scheduler& scheduler) { return {scheduler, AT_FDCWD, ""}; }

Folder Folder::borrow() const {
  Folder second(scheduler(), fd(), path());
  second.disown();
  return second;
}

std::optional<FileStatus> Folder::status_of(const std::string& name, Links links) const {
  return stat(name, links == Links::kKeep ? AT_SYMLINK_NOFOLLOW : 0);
}

std::string Folder::read_link(const std::string& name) const {
  std::array<char, PATH_MAX> target{};
  const std::int64_t size = perform(
      {.op = Op::kReadLink, .name = name.c_str(), .data = target.data(), .size = target.size()},
      "read the link");
  return {target.data(), static_cast<std::size_t>(size)};
}

FileSystemKind Folder::file_system() const {
  struct statfs raw{.f_type = kLustre};
  if (!has_lustre_mounts() || !is_lustre_device(status().device))
    perform({.op = Op::kStatFileSystem, .data = &raw}, "look at the file system of");
  const auto type = static_cast<std::uint32_t>(raw.f_type);
  const bool is_local = std::ranges::count(kLocalTypes, type) > 0;
  return {.is_lustre = type == kLustre,
          .is_local = is_local,
          .is_network = std::ranges::count(kNetworkTypes, type) > 0,
          .is_in_memory = type == TMPFS_MAGIC,
          .syncs_as_a_whole = is_local && syncfs_reports_errors()};
}

FileSystemRoom Folder::room() const {
  struct statfs raw{};
  perform({.op = Op::kStatFileSystem, .data = &raw}, "look at the file system of");
  FileSystemRoom room;
  if (raw.f_blocks > 0) {
    room.free_bytes = raw.f_bavail * static_cast<std::uint64_t>(raw.f_frsize);
    room.total_bytes = raw.f_blocks * static_cast<std::uint64_t>(raw.f_frsize);
  }
  if (raw.f_files > 0) {
    room.free_files = raw.f_ffree;
    room.total_files = raw.f_files;
  }
  return room;
}

// A file system without projects refuses the question, with one of many codes.
std::uint32_t Folder::project() const {
  return static_cast<std::uint32_t>(std::max<std::int64_t>(attempt({.op = Op::kGetProject}), 0));
}

void Folder::check_writable() const { perform({.op = Op::kCheckWritable}, "write to"); }

void Folder::for_each_name(const std::function<void(const std::string&)>& visit) const {
  for_each_entry([&](const std::string& name, std::uint64_t) { visit(name); });
}

void Folder::for_each_entry(
    const std::function<void(const std::string&, std::uint64_t)>& visit) const {
  std::size_t room = kListBytes;
  auto memory = std::make_unique_for_overwrite<char[]>(room);
  for (std::uint64_t batch = 0;; ++batch) {
    const std::span<char> records(memory.get(), room);
    const std::int64_t size =
        attempt({.op = Op::kList, .data = records.data(), .size = records.size(), .offset = batch});
    if (size == 0 || size == -ENOENT) return;  // A folder that has been removed holds nothing.
    if (size < 0) fail(size, "list");
    for (std::int64_t at = 0; at < size;) {
      const auto* record = reinterpret_cast<const dirent64*>(records.data() + at);
      const std::string name = record->d_name;
      if (name != "." && name != "..") visit(name, record->d_ino);
      at += record->d_reclen;
    }
    if (room<kLongListBytes&& static_cast<std::size_t>(size)> room / 2)
      memory = std::make_unique_for_overwrite<char[]>(room = kLongListBytes);
  }
}

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  for_each_name([&](const std::string& name) { names.push_back(name); });
  std::ranges::sort(names);
  return names;
}

int Folder::attempt_open(const std::string& name, int flags, std::uint32_t mode) const {
  Request request{.op = Op::kOpen, .name = name.c_str(), .flags = flags | O_CLOEXEC, .mode = mode};
  std::int64_t result = attempt(request);
  if (result == -EPERM && (flags & O_NOATIME) != 0) {  // Only the owner may use O_NOATIME.
    request.flags &= ~O_NOATIME;
    result = attempt(request);
  }
  return static_cast<int>(result);
}

template <typename Opened>
Opened Folder::opened(int result, const std::string& name, const char* action) const {
  if (result < 0) fail(result, action, name);
  return Opened(scheduler(), result, path_of(name));
}

Folder Folder::open_folder(const std::string& name, Links links) const {
  return opened<Folder>(attempt_open(name, kReadFolder | flags_for(links)), name, "open");
}

std::optional<Folder> Folder::find_folder(const std::string& name, Links links) const {
  const int result = attempt_open(name, kReadFolder | flags_for(links));
  if (result == -ENOENT || result == -ENOTDIR || result == -ELOOP) return std::nullopt;
  return opened<Folder>(result, name, "open");
}

Folder Folder::enter_folder(const std::string& name) const {
  return opened<Folder>(attempt_open(name, O_PATH | O_DIRECTORY), name, "enter");
}

std::optional<Folder> Folder::find_way_into(const std::string& name) const {
  const int result = attempt_open(name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (result == -ENOENT || result == -ENOTDIR || result == -ELOOP) return std::nullopt;
  return opened<Folder>(result, name, "enter");
}

File Folder::open_to_read(const std::string& name, Links links, Caching caching) const {
  return opened<File>(attempt_open(name, kReadFile | flags_for(links) | flags_for(caching)), name,
                      "open");
}

std::optional<File> Folder::find_file(const std::string& name, Links links) const {
  const int result = attempt_open(name, kReadFile | flags_for(links));
  if (result == -ENOENT || result == -ENOTDIR) return std::nullopt;
  return opened<File>(result, name, "open");
}

File Folder::open_to_write(const std::string& name, Caching caching) const {
  return opened<File>(attempt_open(name, O_WRONLY | O_NOFOLLOW | flags_for(caching)), name, "open");
}

Handle Folder::open_entry(const std::string& name) const {
  return opened<Handle>(attempt_open(name, O_PATH | O_NOFOLLOW), name, "open");
}

File Folder::create_file(const std::string& name, std::uint32_t mode) const {
  return opened<File>(attempt_open(name, O_WRONLY | O_CREAT | O_EXCL, mode), name, "create");
}

File Folder::create_striped_file(const std::string& name, std::uint32_t mode,
                                 unsigned stripes) const {
  {
    // To Lustre, these two flags together mean that the file is to get no layout yet.
    const File bare = opened<File>(
        attempt_open(name, O_WRONLY | O_CREAT | O_EXCL | O_NOCTTY | FASYNC, mode), name, "create");
    go_on_after([&] { bare.set_attribute(kStripeLayout, layout_with_stripes(stripes)); },
                [](const Error&) {});
  }
  return open_to_write(name);
}

bool Folder::make_folder(const std::string& name, std::uint32_t mode) const {
  const std::int64_t result = attempt({.op = Op::kMakeFolder, .name = name.c_str(), .mode = mode});
  if (result < 0 && result != -EEXIST) fail(result, "create the folder", name);
  return result == 0;
}

void Folder::make_link(const std::string& name, const std::string& target) const {
  perform({.op = Op::kMakeSymlink, .name = name.c_str(), .other_name = target.c_str()},
          "create the link");
}

bool Folder::make_hard_link(const std::string& name, const std::string& new_name) const {
  const std::int64_t result = attempt(
      {.op = Op::kLink, .name = name.c_str(), .other_fd = fd(), .other_name = new_name.c_str()});
  if (result < 0 && result != -EEXIST) fail(result, "create the link", new_name);
  return result == 0;
}

void Folder::set_modified(const std::string& name, std::int64_t time_ns) const {
  perform(
      {.op = Op::kSetModified, .name = name.c_str(), .offset = static_cast<std::uint64_t>(time_ns)},
      "set the time of");
}

std::int64_t Folder::attempt_move(Op op, const std::string& name, const Folder& to,
                                  const std::string& new_name, int flags) const {
  const std::optional<std::uint64_t> moved = inode_of(*this, name);
  const std::int64_t result = attempt({.op = op,
                                       .name = name.c_str(),
                                       .other_fd = to.fd(),
                                       .other_name = new_name.c_str(),
                                       .flags = flags});
  // If a reply is lost, NFS repeats the request and reports the failure of the repeat. So a failure
  // counts as success if the same inode now has the new name.
  const bool has_happened = result < 0 && result != -EXDEV && moved &&
                            inode_of(to, new_name) == moved &&
                            (op == Op::kLink || inode_of(*this, name) != moved);
  return has_happened ? 0 : result;
}

void Folder::rename(const std::string& name, const Folder& to, const std::string& new_name) const {
  const std::int64_t result = attempt_move(Op::kRename, name, to, new_name);
  if (result < 0) to.fail(result, "rename " + path_of(name) + " to", new_name);
}

bool Folder::rename_if_free(const std::string& name, const Folder& to,
                            const std::string& new_name) const {
  std::int64_t result = attempt_move(Op::kRename, name, to, new_name, RENAME_NOREPLACE);
  // Lustre, NFS and BeeGFS accept no rename flags, and a seccomp filter may refuse renameat2. A
  // hard link also fails if the name is taken, so link and unlink serve instead.
  if (result == -EINVAL || result == -ENOSYS || result == -EOPNOTSUPP || result == -EPERM) {
    result = attempt_move(Op::kLink, name, to, new_name);
    if (result == 0) {
      // The file has its new name, which the caller must go on to sync. So a failure to remove the
      // old name is ignored.
      attempt({.op = Op::kRemove, .name = name.c_str()});
    } else if (result == -EPERM || result == -EOPNOTSUPP || result == -ENOSYS || result == -EXDEV) {
      // The entry is a folder, or the file system has no hard links.
      result = to.status_of(new_name) ? -EEXIST : attempt_move(Op::kRename, name, to, new_name);
    }
  }
  if (result == 0 || result == -EEXIST || result == -ENOTEMPTY) return result == 0;
  to.fail(result, "rename " + path_of(name) + " to", new_name);
}

void Folder::remove(const std::string& name, int flags) const {
  const std::int64_t result = attempt({.op = Op::kRemove, .name = name.c_str(), .flags = flags});
  if (result == 0 || result == -ENOENT) return;
  if (result == -EBUSY && is_deleted_but_open(name)) return;
  if (result == -ENOTEMPTY && holds_only_nfs_leftovers(*this, name)) return;
  fail(result, "remove", name);
}

void Folder::remove_file(const std::string& name) const { remove(name, 0); }

void Folder::remove_empty_folder(const std::string& name) const { remove(name, AT_REMOVEDIR); }

void Folder::sync() const {
  const std::int64_t result = attempt({.op = Op::kSync});
  // A file system that cannot sync a folder commits each change of a name by itself.
  if (result < 0 && result != -EINVAL && result != -EOPNOTSUPP) fail(result, "sync");
}

void Folder::sync_file_system() const { perform({.op = Op::kSyncFileSystem}, "sync"); }

}  // namespace stage
