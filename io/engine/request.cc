#include "io/engine/request.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <functional>
#include <ratio>
#include <string>

namespace stage {
namespace {

// Some system calls accept no O_PATH descriptor, or no folder descriptor at all. This path lets
// them reach the same file.
std::string path_of(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

// Callers pass O_NONBLOCK only so that opening a FIFO cannot hang. It is cleared again, because it
// makes Lustre refuse reads while someone holds a group lock on the file.
std::int64_t open(const Request& r) {
  const int fd = ::openat(r.fd, r.name, r.flags, r.mode);
  if (fd >= 0 && (r.flags & O_NONBLOCK) != 0) ::fcntl(fd, F_SETFL, r.flags & ~O_NONBLOCK);
  return fd;
}

statx_timestamp timestamp_of(const timespec& time) {
  return {.tv_sec = time.tv_sec, .tv_nsec = static_cast<std::uint32_t>(time.tv_nsec)};
}

// This bypasses glibc's statx(). Its fallback for old kernels refuses AT_STATX_FORCE_SYNC, and is
// not used when a container's seccomp filter answers EPERM.
std::int64_t stat_file(const Request& r) {
  auto* status = static_cast<struct statx*>(r.data);
  if (::syscall(SYS_statx, r.fd, r.name, r.flags, STATX_BASIC_STATS | STATX_BTIME, status) == 0)
    return 0;
  if (errno != ENOSYS && errno != EPERM) return -1;
  struct stat old{};
  if (::fstatat(r.fd, r.name, &old, r.flags & ~AT_STATX_SYNC_TYPE) != 0) return -1;
  *status = {.stx_mask = STATX_BASIC_STATS,
             .stx_nlink = static_cast<std::uint32_t>(old.st_nlink),
             .stx_uid = old.st_uid,
             .stx_gid = old.st_gid,
             .stx_mode = static_cast<std::uint16_t>(old.st_mode),
             .stx_ino = old.st_ino,
             .stx_size = static_cast<std::uint64_t>(old.st_size),
             .stx_blocks = static_cast<std::uint64_t>(old.st_blocks),
             .stx_atime = timestamp_of(old.st_atim),
             .stx_ctime = timestamp_of(old.st_ctim),
             .stx_mtime = timestamp_of(old.st_mtim),
             .stx_dev_major = major(old.st_dev),
             .stx_dev_minor = minor(old.st_dev)};
  return 0;
}

std::int64_t list(const Request& r) {
  if (r.offset == 0 && ::lseek(r.fd, 0, SEEK_SET) < 0) return -1;
  return ::syscall(SYS_getdents64, r.fd, r.data, r.size);  // glibc 2.28 has no wrapper.
}

std::int64_t rename(const Request& r) {
  if (r.flags == 0) return ::renameat(r.fd, r.name, r.other_fd, r.other_name);
  return ::renameat2(r.fd, r.name, r.other_fd, r.other_name, r.flags);
}

std::int64_t set_mode(const Request& r) {
  if (::fchmod(r.fd, r.mode) == 0) return 0;
  return errno == EBADF ? ::chmod(path_of(r.fd).c_str(), r.mode) : -1;
}

std::int64_t set_modified(const Request& r) {
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT},
                                       {.tv_sec = static_cast<time_t>(r.offset / std::nano::den),
                                        .tv_nsec = static_cast<long>(r.offset % std::nano::den)}}};
  return ::utimensat(r.fd, r.name, times.data(), AT_SYMLINK_NOFOLLOW);
}

std::int64_t get_project(const Request& r) {
  fsxattr attributes{};
  if (::ioctl(r.fd, FS_IOC_FSGETXATTR, &attributes) != 0) return -1;
  return attributes.fsx_projid;
}

std::int64_t get_attribute(const Request& r) {
  if (r.fd == AT_FDCWD) return ::getxattr(r.name, r.other_name, r.data, r.size);
  const std::string path = *r.name == '\0' ? path_of(r.fd) : path_of(r.fd) + "/" + r.name;
  return ::getxattr(path.c_str(), r.other_name, r.data, r.size);
}

std::int64_t set_attribute(const Request& r) {
  if (r.size == 0) return ::removexattr(path_of(r.fd).c_str(), r.other_name);
  return ::setxattr(path_of(r.fd).c_str(), r.other_name, r.data, r.size, 0);
}

std::int64_t call(const Request& r) {
  const auto offset = static_cast<off_t>(r.offset);
  switch (r.op) {
    case Op::kOpen:
      return open(r);
    case Op::kClose:
      return ::close(r.fd);
    case Op::kRead:
      return ::pread(r.fd, r.data, r.size, offset);
    case Op::kReadVector:
      return ::preadv(r.fd, static_cast<const iovec*>(r.data), static_cast<int>(r.size), offset);
    case Op::kWrite:
      return ::pwrite(r.fd, r.data, r.size, offset);
    case Op::kSync:
      return ::fsync(r.fd);
    case Op::kSyncFileSystem:
      return ::syncfs(r.fd);
    case Op::kStat:
      return stat_file(r);
    case Op::kStatFileSystem:
      return ::fstatfs(r.fd, static_cast<struct statfs*>(r.data));
    case Op::kCheckWritable:  // glibc would use faccessat2, to which older filters answer EPERM.
      return ::syscall(SYS_faccessat, r.fd, ".", W_OK | X_OK);
    case Op::kList:
      return list(r);
    case Op::kReadLink:
      return ::readlinkat(r.fd, r.name, static_cast<char*>(r.data), r.size);
    case Op::kMakeFolder:
      return ::mkdirat(r.fd, r.name, r.mode);
    case Op::kMakeSymlink:
      return ::symlinkat(r.other_name, r.fd, r.name);
    case Op::kLink:
      return ::linkat(r.fd, r.name, r.other_fd, r.other_name, 0);
    case Op::kRename:
      return rename(r);
    case Op::kRemove:
      return ::unlinkat(r.fd, r.name, r.flags);
    case Op::kAllocate:  // Not posix_fallocate, which falls back to writing every block.
      return ::fallocate(r.fd, 0, 0, static_cast<off_t>(r.size));
    case Op::kResize:
      return ::ftruncate(r.fd, static_cast<off_t>(r.size));
    case Op::kFindHole:
      return ::lseek(r.fd, 0, SEEK_HOLE);
    case Op::kDropCache:
      errno = ::posix_fadvise(r.fd, 0, 0, POSIX_FADV_DONTNEED);
      return errno == 0 ? 0 : -1;
    case Op::kSetMode:
      return set_mode(r);
    case Op::kSetGroup:
      return ::fchownat(r.fd, "", static_cast<uid_t>(-1), r.mode, AT_EMPTY_PATH);
    case Op::kSetTimesToNow:
      return ::futimens(r.fd, nullptr);
    case Op::kSetModified:
      return set_modified(r);
    case Op::kGetProject:
      return get_project(r);
    case Op::kGetAttribute:
      return get_attribute(r);
    case Op::kSetAttribute:
      return set_attribute(r);
    case Op::kCompute:
      (*static_cast<std::function<void()>*>(r.data))();
      return 0;
  }
  errno = ENOSYS;
  return -1;
}

}  // namespace

bool Request::changes_storage() const {
  constexpr std::array kLooks{
      Op::kClose,          Op::kRead,       Op::kReadVector, Op::kSync,          Op::kStat,
      Op::kStatFileSystem, Op::kList,       Op::kReadLink,   Op::kCheckWritable, Op::kFindHole,
      Op::kGetAttribute,   Op::kGetProject, Op::kCompute};
  if (op == Op::kOpen) return (flags & (O_CREAT | O_TRUNC)) != 0;
  return std::ranges::count(kLooks, op) == 0;
}

void execute(Request& request) noexcept {
  const std::int64_t result = call(request);
  // The store is atomic because StallGuard may be polling a request that it has given up on.
  std::atomic_ref(request.result).store(result < 0 ? -errno : result, std::memory_order_release);
}

}  // namespace stage
