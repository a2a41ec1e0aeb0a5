#include "io/fs/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <ratio>
#include <utility>

#include <sys/uio.h>
#include <vector>
#include "io/base/error.h"
#include "io/base/time_bound.h"
#include "io/engine/scheduler.h"

namespace stage {
namespace {

constexpr std::size_t kMaxAttributeBytes = 65536;  // The kernel's own limit.
constexpr int kKernelNotSupported = 524;           // ENOTSUPP, which Lustre leaks.

std::int64_t ns_since_epoch(const statx_timestamp& time) {
  const std::int64_t seconds =
      std::clamp<std::int64_t>(time.tv_sec, -kFurthestSeconds, kFurthestSeconds);
  return std::min(seconds * std::nano::den + time.tv_nsec, kFurthestNanoseconds);
}

FileType type_of(unsigned mode) {
  if (S_ISREG(mode)) return FileType::kFile;
  if (S_ISDIR(mode)) return FileType::kFolder;
  return S_ISLNK(mode) ? FileType::kLink : FileType::kSpecial;
}

// Tells the two causes of ESTALE apart. Returns true if another node has removed the file that `fd`
// refers to, and false if the whole mount has gone stale.
bool was_removed_elsewhere(Scheduler& scheduler, int fd, const std::string& path) {
  struct statx unused{};
  const auto look_at = [&](int folder, const char* name) {
    return scheduler.perform({.op = Op::kStat,
                              .fd = folder,
                              .name = name,
                              .flags = AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
                              .data = &unused});
  };
  return fd >= 0 && look_at(fd, "") == -ESTALE && look_at(AT_FDCWD, path.c_str()) == -ENOENT;
}

}  // namespace

Handle::Handle(Scheduler& scheduler, int fd, std::string path)
    : scheduler_(&scheduler), fd_(fd), path_(std::move(path)) {}

Handle::~Handle() {
  if (fd_ >= 0 && is_owner_) attempt({.op = Op::kClose});
}

Handle::Handle(Handle&& other) noexcept
    : scheduler_(other.scheduler_),
      fd_(std::exchange(other.fd_, -1)),
      is_owner_(other.is_owner_),
      path_(std::move(other.path_)) {}

Handle& Handle::operator=(Handle&& other) noexcept {
  std::swap(scheduler_, other.scheduler_);
  std::swap(fd_, other.fd_);
  std::swap(is_owner_, other.is_owner_);
  std::swap(path_, other.path_);
  return *this;
}

FileStatus Handle::status() const {
  const std::optional<FileStatus> found = stat("", AT_EMPTY_PATH);
  if (!found) throw Error::from_errno(ENOENT, "look at", path_);
  return *found;
}

void Handle::set_mode(std::uint32_t mode) const {
  perform({.op = Op::kSetMode, .mode = mode}, "set the mode of");
}

void Handle::set_group(std::uint32_t group) const {
  perform({.op = Op::kSetGroup, .mode = group}, "give group " + std::to_string(group) + " to");
}

void Handle::set_times_to_now() const { perform({.op = Op::kSetTimesToNow}, "set the times of"); }

std::string Handle::attribute(const char* key, const std::string& name) const {
  std::string value;
  std::int64_t result = -ERANGE;
  for (std::size_t size = 256; result == -ERANGE && size <= kMaxAttributeBytes; size *= 16) {
    value.resize(size);
    result = attempt({.op = Op::kGetAttribute,
                      .name = name.c_str(),
                      .other_name = key,
                      .data = value.data(),
                      .size = value.size()});
  }
  if (result == -ENODATA || result == -EOPNOTSUPP || result == -ENOENT) return {};
  if (result < 0) fail(result, "read the attributes of", name);
  value.resize(result);
  return value;
}

void Handle::set_attribute(const char* key, std::string value) const {
  perform({.op = Op::kSetAttribute, .other_name = key, .data = value.data(), .size = value.size()},
          "set the attributes of");
}

void Handle::close() {
  const std::int64_t result = scheduler_->perform({.op = Op::kClose, .fd = std::exchange(fd_, -1)});
  if (result < 0 && result != -EINTR) fail(result, "close");
}

std::string Handle::path_of(std::string_view name) const {
  if (name.empty()) return path_;
  const bool joined = path_.empty() || path_.ends_with('/');
  return path_ + (joined ? "" : "/") + std::string(name);
}

std::int64_t Handle::attempt(Request request) const {
  request.fd = fd_;
  const std::int64_t result = scheduler_->perform(request);
  if (result == -kKernelNotSupported) return -EOPNOTSUPP;
  if (result != -ESTALE || request.op == Op::kClose) return result;
  return was_removed_elsewhere(*scheduler_, fd_, path_) ? -ENOENT : result;
}

std::int64_t Handle::perform(const Request& request, std::string_view action) const {
  const std::int64_t result = attempt(request);
  if (result < 0) fail(result, action, request.name);
  return result;
}

void Handle::fail(std::int64_t result, std::string_view action, std::string_view name) const {
  throw Error::from_errno(static_cast<int>(-result), action, path_of(name));
}

std::optional<FileStatus> Handle::stat(const std::string& name, int flags) const {
  struct statx raw{};
  flags |= AT_STATX_FORCE_SYNC;  // Otherwise NFS hides another node's change for up to a minute.
  const std::int64_t result =
      attempt({.op = Op::kStat, .name = name.c_str(), .flags = flags, .data = &raw});
  if (result == -ENOENT || result == -ENOTDIR) return std::nullopt;
  if (result < 0) fail(result, "look at", name);
  return FileStatus{
      .type = type_of(raw.stx_mode),
      .mode = raw.stx_mode & 07777U,
      .owner = raw.stx_uid,
      .group = raw.stx_gid,
      .stamp = {raw.stx_size, raw.stx_ino, ns_since_epoch(raw.stx_mtime),
                ns_since_epoch(raw.stx_ctime)},
      .atime_ns = ns_since_epoch(raw.stx_atime),
      .device = (std::uint64_t{raw.stx_dev_major} << 32) | raw.stx_dev_minor,
      .allocated_bytes = raw.stx_blocks * 512,
      .birth_ns = (raw.stx_mask & STATX_BTIME) != 0 ? ns_since_epoch(raw.stx_btime) : 0,
  };
}

std::size_t File::read(std::uint64_t offset, std::span<std::byte> buffer) const {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::int64_t count = perform({.op = Op::kRead,
                                        .data = buffer.data() + filled,
                                        .size = buffer.size() - filled,
                                        .offset = offset + filled},
                                       "read");
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

std::size_t File::read_once(std::uint64_t offset,
                            std::span<const std::span<std::byte>> buffers) const {
  std::vector<iovec> parts;
  for (const std::span<std::byte> buffer : buffers) parts.push_back({buffer.data(), buffer.size()});
  return perform(
      {.op = Op::kReadVector, .data = parts.data(), .size = parts.size(), .offset = offset},
      "read");
}

void File::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const std::int64_t count = perform({.op = Op::kWrite,
                                        .data = const_cast<std::byte*>(bytes.data()),
                                        .size = bytes.size(),
                                        .offset = offset},
                                       "write");
    if (count == 0) throw Error::from_errno(EIO, "write", path());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::write(std::uint64_t offset, std::string_view text) const {
  write(offset, std::as_bytes(std::span(text)));
}

void File::allocate(std::uint64_t size) const {
  const auto code = static_cast<int>(-attempt({.op = Op::kAllocate, .size = size}));
  if (code == ENOSPC || code == EDQUOT) throw Error::from_errno(code, "make room for", path());
  // File systems report "not supported" with many different codes, so any other error falls back to
  // resizing. A real fault will show again there.
  if (code != 0) resize(size);
}

void File::resize(std::uint64_t size) const {
  perform({.op = Op::kResize, .size = size}, "resize");
}

bool File::has_hole_before(std::uint64_t offset) const {
  const std::int64_t hole = attempt({.op = Op::kFindHole});
  return hole >= 0 && static_cast<std::uint64_t>(hole) < offset;
}

void File::drop_cache() const { attempt({.op = Op::kDropCache}); }

void File::sync() const { perform({.op = Op::kSync}, "sync"); }

}  // namespace stage
