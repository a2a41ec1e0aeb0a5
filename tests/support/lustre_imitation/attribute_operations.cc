// Requests on owners, modes, sizes, times, project ids and extended attributes, which include ACLs
// and layouts.

#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <array>
#include <charconv>
#include <vector>

#include "caller.h"
#include "layouts.h"
#include "operations.h"

namespace imitation {
namespace {

// Any file has this attribute for each project id that follows it. Its value is what `lfs quota`
// would learn from the servers: BYTES BYTE_LIMIT FILES FILE_LIMIT.
constexpr std::string_view kQuotaOf = "imitation.quota.";

std::string path_of(fuse_req_t request, fuse_ino_t id) {
  return node_of(request, id).handle.proc_path();
}

void get_attributes(fuse_req_t request, fuse_ino_t id, fuse_file_info* /*info*/) {
  Mount& mount = mount_of(request);
  struct stat status = shown_status(mount, node_of(request, id).handle.status());
  // Lustre takes some workers of io_uring for 32-bit programs. Here it is every third answer.
  if (mount.options.wide_inodes && is_from_ring_worker(request) &&
      ++mount.answers_to_ring_workers % 3 == 0)
    status.st_ino = static_cast<std::uint32_t>(status.st_ino);
  fuse_reply_attr(request, &status, mount.options.cache_term.count());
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
  if (has(FUSE_SET_ATTR_SIZE)) {
    checked(truncate(path.c_str(), wanted->st_size));
    mount_of(request).projects.resize(node_of(request, id).handle.status());
  }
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

void reply_text(fuse_req_t request, std::size_t size, const std::string& text) {
  if (size > 0 && size < text.size()) refuse(ERANGE);
  reply_sized(request, size, [&](char* out) {
    text.copy(out, size);
    return std::ssize(text);
  });
}

std::string describe_quota(const Projects& projects, std::string_view number) {
  ProjectId project = kNoProject;
  if (std::from_chars(number.begin(), number.end(), project).ec != std::errc{}) refuse(ENODATA);
  const auto [used, limit] = projects.quota_of(project);
  return std::to_string(used.bytes) + ' ' + std::to_string(limit.bytes) + ' ' +
         std::to_string(used.files) + ' ' + std::to_string(limit.files);
}

const char* stored_name(const char* name) { return name == kLayout ? kStoredLayout : name; }

void get_extended(fuse_req_t request, fuse_ino_t id, const char* name, std::size_t size) {
  if (std::string_view{name}.starts_with(kQuotaOf)) {
    reply_text(request, size, describe_quota(mount_of(request).projects, name + kQuotaOf.size()));
    return;
  }
  const std::string path = path_of(request, id);
  reply_sized(request, size,
              [&](char* out) { return getxattr(path.c_str(), stored_name(name), out, size); });
}

void list_extended(fuse_req_t request, fuse_ino_t id, std::size_t size) {
  std::string stored(XATTR_LIST_MAX, '\0');
  stored.resize(checked(listxattr(path_of(request, id).c_str(), stored.data(), stored.size())));
  std::string shown;
  for (std::size_t at = 0; at < stored.size();) {
    const std::string_view name = &stored[at];
    shown.append(name == kStoredLayout ? kLayout : name).push_back('\0');
    at += name.size() + 1;
  }
  reply_text(request, size, shown);
}

// A file gets its layout for good when it is made or first opened.
bool has_fixed_layout(Mount& mount, const Node& node) {
  const struct stat status = node.handle.status();
  return S_ISREG(status.st_mode) &&
         (has_layout(node.handle) || status.st_size > 0 || mount.open_files.is_open(node.inode));
}

void set_extended(fuse_req_t request, fuse_ino_t id, const char* name, const char* value,
                  std::size_t size, int flags) {
  // Lustre reports no error for a layout that comes too late.
  if (name != kLayout || !has_fixed_layout(mount_of(request), node_of(request, id)))
    checked(setxattr(path_of(request, id).c_str(), stored_name(name), value, size, flags));
  fuse_reply_err(request, 0);
}

void remove_extended(fuse_req_t request, fuse_ino_t id, const char* name) {
  checked(removexattr(path_of(request, id).c_str(), stored_name(name)));
  fuse_reply_err(request, 0);
}

void get_usage(fuse_req_t request, fuse_ino_t id) {
  Mount& mount = mount_of(request);
  const Node& node = node_of(request, id);
  mount.traffic.count_statfs();
  std::this_thread::sleep_for(mount.options.delay_per_statfs);
  struct statvfs usage{};
  checked(fstatvfs(node.handle.number(), &usage));
  mount.projects.clip(node.inode, usage);
  fuse_reply_statfs(request, &usage);
}

// The one ioctl that is served is the one that reads a project id.
void get_project(fuse_req_t request, fuse_ino_t id, unsigned command, void* /*argument*/,
                 fuse_file_info* /*info*/, unsigned /*flags*/, const void* /*input*/,
                 std::size_t /*input_size*/, std::size_t /*output_size*/) {
  if (command != FS_IOC_FSGETXATTR) refuse(ENOTTY);
  const Node& node = node_of(request, id);
  fsxattr answer{};
  answer.fsx_projid = mount_of(request).projects.id_of(node.inode);
  if (answer.fsx_projid != kNoProject && S_ISDIR(node.handle.status().st_mode))
    answer.fsx_xflags = FS_XFLAG_PROJINHERIT;
  fuse_reply_ioctl(request, 0, &answer, sizeof answer);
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
  operations.ioctl = delayed<get_project>;
}

}  // namespace imitation
