// Requests on owners, modes, sizes, times and extended attributes, which include ACLs.

#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <array>
#include <vector>

#include "operations.h"

namespace imitation {
namespace {

std::string path_of(fuse_req_t request, fuse_ino_t id) {
  return node_of(request, id).handle.proc_path();
}

void get_attributes(fuse_req_t request, fuse_ino_t id, fuse_file_info* /*info*/) {
  const struct stat status = shown_status(mount_of(request), node_of(request, id).handle);
  fuse_reply_attr(request, &status, mount_of(request).options.cache_term.count());
}

timespec time_to_set(bool is_set, bool is_now, const timespec& wanted) {
  if (is_now) return {.tv_nsec = UTIME_NOW};
  if (is_set) return {.tv_sec = wanted.tv_sec};
  return {.tv_nsec = UTIME_OMIT};
}

void set_attributes(fuse_req_t request, fuse_ino_t id, struct stat* wanted, int fields,
                    fuse_file_info* info) {
  const std::string path = path_of(request, id);
  const auto has = [&](int field) { return (fields & field) != 0; };
  if (has(FUSE_SET_ATTR_MODE)) mount_of(request).refuse_if(Quirk::kNoChmod, EPERM);
  if (has(FUSE_SET_ATTR_UID)) checked(chown(path.c_str(), wanted->st_uid, -1));
  if (has(FUSE_SET_ATTR_GID)) checked(chown(path.c_str(), -1, wanted->st_gid));
  if (has(FUSE_SET_ATTR_MODE)) checked(chmod(path.c_str(), wanted->st_mode));
  if (has(FUSE_SET_ATTR_SIZE)) checked(truncate(path.c_str(), wanted->st_size));
  const std::array times{
      time_to_set(has(FUSE_SET_ATTR_ATIME), has(FUSE_SET_ATTR_ATIME_NOW), wanted->st_atim),
      time_to_set(has(FUSE_SET_ATTR_MTIME), has(FUSE_SET_ATTR_MTIME_NOW), wanted->st_mtim)};
  checked(utimensat(AT_FDCWD, path.c_str(), times.data(), 0));
  get_attributes(request, id, info);
}

// Replies with what `read` puts in a buffer of `size` bytes; size 0 asks for the length alone.
void reply_sized(fuse_req_t request, std::size_t size, const auto& read) {
  std::vector<char> buffer(size);
  const ssize_t length = checked(read(buffer.data()));
  if (size == 0) {
    fuse_reply_xattr(request, length);
  } else {
    fuse_reply_buf(request, buffer.data(), length);
  }
}

void get_extended(fuse_req_t request, fuse_ino_t id, const char* name, std::size_t size) {
  const std::string path = path_of(request, id);
  reply_sized(request, size, [&](char* out) { return getxattr(path.c_str(), name, out, size); });
}

void list_extended(fuse_req_t request, fuse_ino_t id, std::size_t size) {
  const std::string path = path_of(request, id);
  reply_sized(request, size, [&](char* out) { return listxattr(path.c_str(), out, size); });
}

void set_extended(fuse_req_t request, fuse_ino_t id, const char* name, const char* value,
                  std::size_t size, int flags) {
  checked(setxattr(path_of(request, id).c_str(), name, value, size, flags));
  fuse_reply_err(request, 0);
}

void remove_extended(fuse_req_t request, fuse_ino_t id, const char* name) {
  checked(removexattr(path_of(request, id).c_str(), name));
  fuse_reply_err(request, 0);
}

void get_usage(fuse_req_t request, fuse_ino_t id) {
  struct statvfs usage{};
  checked(fstatvfs(node_of(request, id).handle.number(), &usage));
  fuse_reply_statfs(request, &usage);
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getattr = delayed<get_attributes>;
  operations.setattr = delayed<set_attributes>;
  operations.getxattr = at_once<get_extended>;
  operations.listxattr = at_once<list_extended>;
  operations.setxattr = delayed<set_extended>;
  operations.removexattr = delayed<remove_extended>;
  operations.statfs = delayed<get_usage>;
}

}  // namespace imitation
