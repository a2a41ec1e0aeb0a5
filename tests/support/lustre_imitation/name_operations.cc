// Requests that find, list, make, move and remove names.

#include <dirent.h>

#include <optional>
#include <vector>

#include "caller.h"
#include "layouts.h"
#include "operations.h"

namespace imitation {
namespace {

int folder_of(fuse_req_t request, fuse_ino_t id) { return node_of(request, id).handle.number(); }

std::optional<struct stat> status_in(int folder, const char* name) {
  struct stat status{};
  if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

void look_up(fuse_req_t request, fuse_ino_t parent, const char* name) {
  Mount& mount = mount_of(request);
  Descriptor handle{openat(folder_of(request, parent), name, O_PATH | O_NOFOLLOW)};
  const struct stat status = handle.status();
  const fuse_entry_param entry{.ino = mount.nodes.remember(std::move(handle), status.st_ino),
                               .attr = shown_status(mount, status),
                               .attr_timeout = mount.options.cache_term.count(),
                               .entry_timeout = mount.options.cache_term.count()};
  fuse_reply_entry(request, &entry);
}

void forget(fuse_req_t request, fuse_ino_t id, std::uint64_t lookups) {
  Mount& mount = mount_of(request);
  if (const auto removed = mount.nodes.forget(id, lookups)) mount.ledger.retire(*removed);
  fuse_reply_none(request);
}

// Runs `make`, a system call that adds a name to the folder whose descriptor it is given.
void add_name(fuse_req_t request, fuse_ino_t parent, const auto& make) {
  const Mount& mount = mount_of(request);
  mount.quota.admit_create(mount.tier_of(mount.nodes.at(parent)));
  const ActingAsCaller acting{request};
  checked(make(folder_of(request, parent)));
}

// The same for a new file, folder or symlink, which takes the project and layout of its folder.
void add_inode(fuse_req_t request, fuse_ino_t parent, const char* name, const auto& make) {
  Projects& projects = mount_of(request).projects;
  const Node& folder = node_of(request, parent);
  projects.admit_create(folder.inode);
  add_name(request, parent, make);
  const Descriptor made{openat(folder.handle.number(), name, O_PATH | O_NOFOLLOW)};
  const struct stat status = made.status();
  projects.adopt(folder.inode, status);
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) inherit_layout(folder.handle, made);
  look_up(request, parent, name);
}

// Also serves O_CREAT: with no `create` operation, the kernel sends this and then an open.
void make_file(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  add_inode(request, parent, name, [&](int folder) { return mknodat(folder, name, mode, device); });
}

void make_folder(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  add_inode(request, parent, name, [&](int folder) { return mkdirat(folder, name, mode); });
}

void make_symlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
  mount_of(request).refuse_if(Quirk::kNoLinks, EPERM);
  add_inode(request, parent, name, [&](int folder) { return symlinkat(target, folder, name); });
}

// Each top-level folder stands for a Lustre project, which no link or rename may leave.
void require_same_tier(fuse_req_t request, fuse_ino_t from, fuse_ino_t to) {
  const Mount& mount = mount_of(request);
  if (mount.tier_of(mount.nodes.at(from)) != mount.tier_of(mount.nodes.at(to))) refuse(EXDEV);
}

void make_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char* name) {
  const Mount& mount = mount_of(request);
  mount.refuse_if(Quirk::kNoLinks, EPERM);
  require_same_tier(request, id, parent);
  const Node& file = node_of(request, id);
  if (mount.projects.id_of(file.inode) != mount.projects.id_of(node_of(request, parent).inode))
    refuse(EXDEV);
  add_name(request, parent, [&](int folder) {
    checked(linkat(file.handle.number(), "", folder, name, AT_EMPTY_PATH));
    mount.refuse_if(Quirk::kLosesReplies, EEXIST);
    return 0;
  });
  look_up(request, parent, name);
}

void move_name(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
               const char* new_name, unsigned flags) {
  if (flags != 0) refuse(EINVAL);
  require_same_tier(request, parent, new_parent);
  Mount& mount = mount_of(request);
  const int from = folder_of(request, parent);
  const int to = folder_of(request, new_parent);
  mount.refuse_if(Quirk::kNoRename, ENOSYS);
  const struct stat moved = Descriptor{openat(from, name, O_PATH | O_NOFOLLOW)}.status();
  const ino_t target = node_of(request, new_parent).inode;
  if (S_ISDIR(moved.st_mode)) {
    mount.refuse_if(Quirk::kNoFolderRename, EPERM);
    mount.projects.admit_folder_rename(moved.st_ino, node_of(request, parent).inode, target);
  }
  const std::optional<struct stat> replaced = status_in(to, new_name);
  if (mount.has(Quirk::kKeepsOpenFiles)) mount.open_files.hide(to, new_name);
  checked(renameat(from, name, to, new_name));
  if (replaced && replaced->st_ino != moved.st_ino) mount.projects.remove(*replaced);
  if (!S_ISDIR(moved.st_mode)) mount.projects.adopt(target, moved);
  mount.refuse_if(Quirk::kLosesReplies, ENOENT);
  fuse_reply_err(request, 0);
}

template <int kFlags>
void remove_name(fuse_req_t request, fuse_ino_t parent, const char* name) {
  Mount& mount = mount_of(request);
  const int folder = folder_of(request, parent);
  if (kFlags == 0) mount.refuse_if(Quirk::kNoUnlink, EPERM);
  const std::optional<struct stat> removed = status_in(folder, name);
  if (!mount.has(Quirk::kKeepsOpenFiles) || !mount.open_files.hide(folder, name))
    checked(unlinkat(folder, name, kFlags));
  if (removed) mount.projects.remove(*removed);
  mount.refuse_if(Quirk::kLosesReplies, ENOENT);
  fuse_reply_err(request, 0);
}

void read_symlink(fuse_req_t request, fuse_ino_t id) {
  std::string target(PATH_MAX, '\0');
  checked(readlinkat(node_of(request, id).handle.number(), "", target.data(), target.size()));
  fuse_reply_readlink(request, target.c_str());
}

void open_folder(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  const std::string path = node_of(request, id).handle.proc_path();
  info->fh = checked(open(path.c_str(), O_RDONLY | O_DIRECTORY | (info->flags & O_NOATIME)));
  fuse_reply_open(request, info);
}

void list_folder(fuse_req_t request, fuse_ino_t id, std::size_t size, off_t offset,
                 fuse_file_info* info) {
  const int folder = static_cast<int>(info->fh);
  const Mount& mount = mount_of(request);
  mount.require_a_name(mount.nodes.at(id).handle);
  checked(lseek(folder, offset, SEEK_SET));
  std::vector<char> records(size);
  const ssize_t records_size = checked(getdents64(folder, records.data(), size));

  // Entries that do not fit come again: the next request starts at the last one's offset.
  std::vector<char> reply(size);
  std::size_t used = 0;
  for (ssize_t at = 0; at < records_size;) {
    const auto* record = reinterpret_cast<const dirent64*>(&records[at]);
    struct stat status{};
    status.st_ino = mount.shown_inode(record->d_ino);
    if (!mount.has(Quirk::kNoEntryTypes)) status.st_mode = DTTOIF(record->d_type);
    const std::size_t needed = fuse_add_direntry(request, reply.data() + used, size - used,
                                                 record->d_name, &status, record->d_off);
    if (needed > size - used) break;
    used += needed;
    at += record->d_reclen;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void sync_folder(fuse_req_t request, fuse_ino_t id, int /*data_only*/, fuse_file_info* info) {
  checked(fsync(static_cast<int>(info->fh)));
  mount_of(request).ledger.add(node_of(request, id).inode, {.fsyncs = 1});
  fuse_reply_err(request, 0);
}

void release_folder(fuse_req_t request, fuse_ino_t /*id*/, fuse_file_info* info) {
  close(static_cast<int>(info->fh));
  fuse_reply_err(request, 0);
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = delayed<look_up>;
  operations.forget = forget;
  operations.mknod = delayed<make_file>;
  operations.mkdir = delayed<make_folder>;
  operations.symlink = delayed<make_symlink>;
  operations.link = delayed<make_link>;
  operations.rename = delayed<move_name>;
  operations.unlink = delayed<remove_name<0>>;
  operations.rmdir = delayed<remove_name<AT_REMOVEDIR>>;
  operations.readlink = delayed<read_symlink>;
  operations.opendir = delayed<open_folder>;
  operations.readdir = delayed<list_folder>;
  operations.fsyncdir = delayed<sync_folder>;
  operations.releasedir = release_folder;
}

}  // namespace imitation
