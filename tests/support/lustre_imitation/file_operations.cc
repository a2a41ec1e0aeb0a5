// Requests on open files. There is no `tmpfile`, and by default no `fallocate`: the kernel then
// answers EOPNOTSUPP, as it does on Lustre.

#include <linux/fuse.h>

#include <memory>
#include <vector>

#include "operations.h"

namespace imitation {
namespace {

constexpr double kBytesPerMib = 1 << 20;

// FOPEN_PARALLEL_DIRECT_WRITES, which headers before Linux 6.2 lack and such kernels ignore.
constexpr std::uint32_t kParallelDirectWrites = 1 << 6;

struct OpenFile {
  Descriptor descriptor;
  ino_t inode;
  std::string tier;
  bool is_writable;
  bool is_sealed = false;  // With Quirk::kFsyncEndsWriting.
};

OpenFile& file_of(const fuse_file_info* info) {
  return *reinterpret_cast<OpenFile*>(info->fh);  // NOLINT(performance-no-int-to-ptr)
}

void open_file(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  Mount& mount = mount_of(request);
  const Node& node = node_of(request, id);
  const bool is_direct = (info->flags & O_DIRECT) != 0;
  const int access = info->flags & O_ACCMODE;
  if (is_direct && mount.options.refuse_direct) refuse(EINVAL);

  const int flags = info->flags & (O_ACCMODE | O_NOATIME | O_TRUNC);
  auto file = std::make_unique<OpenFile>(
      OpenFile{.descriptor = Descriptor{open(node.handle.proc_path().c_str(), flags)},
               .inode = node.inode,
               .tier = mount.tier_of(node),
               .is_writable = access != O_RDONLY});
  mount.open_files.open(node.inode);
  if ((flags & O_TRUNC) != 0) mount.projects.resize(file->descriptor.status());

  // Lustre takes many writes to one file at once. FUSE does so only if no descriptor of the file
  // uses the page cache, and only with a flag that `fuse_reply_open` cannot send before 3.15.
  const bool skips_cache = is_direct || access == O_WRONLY;
  const fuse_open_out reply{
      .fh = reinterpret_cast<std::uint64_t>(file.release()),
      .open_flags = skips_cache ? FOPEN_DIRECT_IO | kParallelDirectWrites : 0};
  fuse_reply_buf(request, reinterpret_cast<const char*>(&reply), sizeof reply);
}

void require_alignment(const fuse_file_info* info, std::size_t size, off_t offset) {
  const int page_bytes = getpagesize();
  const bool is_aligned = size % page_bytes == 0 && offset % page_bytes == 0;
  if ((info->flags & O_DIRECT) != 0 && !is_aligned) refuse(EINVAL);
}

void wait_for_transfer(Mount& mount, std::size_t bytes) {
  const double mib = static_cast<double>(bytes) / kBytesPerMib;
  std::this_thread::sleep_for(mount.options.delay_per_mib * mib);
  using Clock = std::chrono::steady_clock;
  std::unique_lock lock(mount.link_mutex);
  const Clock::time_point end =
      std::max(mount.link_free_at, Clock::now()) +
      std::chrono::duration_cast<Clock::duration>(mount.options.link_per_mib * mib);
  mount.link_free_at = end;
  lock.unlock();
  std::this_thread::sleep_until(end);
}

void read_file(fuse_req_t request, fuse_ino_t /*id*/, std::size_t size, off_t offset,
               fuse_file_info* info) {
  Mount& mount = mount_of(request);
  const OpenFile& file = file_of(info);
  require_alignment(info, size, offset);
  mount.require_a_name(file.descriptor);
  thread_local std::vector<char> buffer;
  if (buffer.size() < size) buffer.resize(size);
  std::size_t bytes = 0;
  {
    // The read stops counting before the reply, upon which its caller may send the next one.
    const Traffic::Reading reading{mount.traffic};
    std::this_thread::sleep_for(mount.options.delay_per_request);
    bytes = checked(pread(file.descriptor.number(), buffer.data(), size, offset));
    wait_for_transfer(mount, bytes);
  }
  mount.ledger.add(file.inode, {.bytes_read = bytes});
  fuse_reply_buf(request, buffer.data(), bytes);
}

void write_file(fuse_req_t request, fuse_ino_t /*id*/, const char* data, std::size_t size,
                off_t offset, fuse_file_info* info) {
  Mount& mount = mount_of(request);
  const OpenFile& file = file_of(info);
  require_alignment(info, size, offset);
  if (file.is_sealed) refuse(EPERM);
  if (mount.has(Quirk::kWritesInSequence) && offset != file.descriptor.status().st_size)
    refuse(EINVAL);
  mount.quota.admit_write(file.tier, size);
  wait_for_transfer(mount, size);
  const std::size_t bytes = mount.projects.write(file.descriptor, file.inode, {data, size}, offset);
  mount.ledger.add(file.inode, {.bytes_written = bytes});
  fuse_reply_write(request, bytes);
}

void allocate_nothing(fuse_req_t request, fuse_ino_t /*id*/, int mode, off_t offset, off_t length,
                      fuse_file_info* info) {
  Mount& mount = mount_of(request);
  const OpenFile& file = file_of(info);
  if (!mount.options.hollow_fallocate) refuse(ENOSYS);  // The kernel then never asks again.
  if ((mode & ~FALLOC_FL_KEEP_SIZE) != 0) refuse(EOPNOTSUPP);
  const off_t end = offset + length;
  if (mode == 0 && end > file.descriptor.status().st_size)
    checked(ftruncate(file.descriptor.number(), end));
  mount.projects.preallocate(file.inode, end);
  fuse_reply_err(request, 0);
}

void sync_file(fuse_req_t request, fuse_ino_t /*id*/, int /*data_only*/, fuse_file_info* info) {
  Mount& mount = mount_of(request);
  OpenFile& file = file_of(info);
  mount.refuse_if(Quirk::kNoFsync, EINVAL);
  if (mount.has(Quirk::kFsyncEndsWriting)) file.is_sealed = true;
  mount.quota.admit_fsync(file.tier);
  checked(fsync(file.descriptor.number()));
  mount.ledger.add(file.inode, {.fsyncs = 1});
  fuse_reply_err(request, 0);
}

void close_file(fuse_req_t request, fuse_ino_t /*id*/, fuse_file_info* info) {
  const OpenFile& file = file_of(info);
  if (file.is_writable) mount_of(request).quota.admit_close(file.tier);
  fuse_reply_err(request, 0);
}

void release_file(fuse_req_t request, fuse_ino_t /*id*/, fuse_file_info* info) {
  const std::unique_ptr<OpenFile> file{&file_of(info)};
  mount_of(request).open_files.close(file->inode);
  fuse_reply_err(request, 0);
}

void seek_hole_or_data(fuse_req_t request, fuse_ino_t /*id*/, off_t offset, int whence,
                       fuse_file_info* info) {
  fuse_reply_lseek(request, checked(lseek(file_of(info).descriptor.number(), offset, whence)));
}

// EINVAL, because the kernel would hide ENOSYS, EOPNOTSUPP and EXDEV by copying the bytes itself.
template <typename... Ignored>
void copy_range(fuse_req_t request, Ignored... /*arguments*/) {
  fuse_reply_err(request, EINVAL);
}

// Under `localflock` each process stands for a node of its own, so no lock excludes another.
template <typename... Ignored>
void take_lock(fuse_req_t request, Ignored... /*arguments*/) {
  fuse_reply_err(request, mount_of(request).options.local_flock ? 0 : ENOSYS);
}

void test_lock(fuse_req_t request, fuse_ino_t /*id*/, fuse_file_info* /*info*/, flock* lock) {
  if (!mount_of(request).options.local_flock) refuse(ENOSYS);
  lock->l_type = F_UNLCK;
  fuse_reply_lock(request, lock);
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& operations) {
  operations.open = delayed<open_file>;
  operations.read = at_once<read_file>;  // It waits by itself, to count that time as in flight.
  operations.write = delayed<write_file>;
  operations.fallocate = at_once<allocate_nothing>;
  operations.fsync = delayed<sync_file>;
  operations.flush = delayed<close_file>;
  operations.release = release_file;
  operations.lseek = delayed<seek_hole_or_data>;
  operations.copy_file_range = copy_range;
  operations.flock = take_lock;
  operations.setlk = take_lock;
  operations.getlk = at_once<test_lock>;
}

}  // namespace imitation
