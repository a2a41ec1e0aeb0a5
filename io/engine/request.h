#pragma once

#include <cstddef>
#include <cstdint>

namespace stage {

// All file operations. Each is one system call on `fd`, or on `name` in the folder `fd`. The
// comments list the other fields of Request that an operation uses, and after "->" its result.
enum class Op : std::uint8_t {
  kOpen,            // name, flags, mode -> a descriptor
  kClose,           //
  kRead,            // data, size, offset -> bytes; may be short
  kReadVector,      // As kRead, into the `size` buffers of the struct iovec array at data.
  kWrite,           // data, size, offset -> bytes; may be short
  kSync,            //
  kSyncFileSystem,  //
  kStat,            // name (empty for fd itself), flags; data is a struct statx
  kStatFileSystem,  // data is a struct statfs
  kCheckWritable,   //
  kList,            // data, size -> bytes of dirent64 records; offset 0 starts over
  kReadLink,        // name, data, size -> bytes
  kMakeFolder,      // name, mode
  kMakeSymlink,     // name, pointing at other_name
  kLink,            // name, as other_name in other_fd
  kRename,          // name, to other_name in other_fd; flags
  kRemove,          // name, flags
  kAllocate,        // size
  kResize,          // size
  kFindHole,        // -> the offset of the first hole
  kDropCache,       //
  kSetMode,         // mode
  kSetGroup,        // mode holds the group
  kSetTimesToNow,   //
  kSetModified,     // name; offset holds the new mtime in nanoseconds
  kGetProject,      // -> the id of the quota project
  kGetAttribute,    // name (may be empty), the attribute other_name, data, size -> bytes
  kSetAttribute,    // the attribute other_name, data, size; size 0 removes it
  kCompute,         // Not a system call: runs the std::function<void()> at data on another CPU.
};

// Says whether a command's files are on this machine or on a network file system. This is only a
// hint for speed.
enum class Storage : std::uint8_t { kUnknown, kLocal, kFar };

// One file operation. The memory that a request points to belongs to the engine from submission
// until completion.
struct Request {
  static constexpr std::int64_t kInFlight = INT64_MIN;  // The value of `result` while in flight.

  Op op{};
  int fd = -1;
  const char* name = "";
  int other_fd = -1;
  const char* other_name = "";
  int flags = 0;
  std::uint32_t mode = 0;
  void* data = nullptr;
  std::size_t size = 0;
  std::uint64_t offset = 0;
  // Makes the engine use the plain, blocking system call, as after a try that ended in EAGAIN or
  // EINTR.
  bool must_block = false;
  Storage storage = Storage::kUnknown;
  bool may_hang = false;  // The process must be able to end even if the call never returns.

  std::int64_t result = 0;  // Set by the engine: a count or a descriptor, or minus the errno.
  void* waiter = nullptr;   // For the submitter's use. Engines do not touch it.

  // Whether the request can change what a later one finds on storage.
  bool changes_storage() const;

  // Whether making the call takes less time than handing it to another thread.
  bool is_quick() const {
    return storage == Storage::kLocal && (op == Op::kStat || op == Op::kClose);
  }
};

// Makes the request's system call on this thread, and sets its result.
void execute(Request& request) noexcept;

}  // namespace stage
