#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/engine/request.h"

namespace stage {

class Scheduler;

// These numbers are hashed into every item's id, so they must never change.
enum class FileType : std::uint8_t { kFile = 0, kFolder = 1, kLink = 2, kSpecial = 3 };

// The metadata that tells one state of a file from another without reading the file.
struct Stamp {
  std::uint64_t size = 0;
  std::uint64_t inode = 0;
  std::int64_t mtime_ns = 0;
  std::int64_t ctime_ns = 0;

  bool operator==(const Stamp&) const = default;
};

// The result of a stat call.
struct FileStatus {
  FileType type = FileType::kFile;
  std::uint32_t mode = 0;  // The twelve permission bits.
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  Stamp stamp;
  std::int64_t atime_ns = 0;
  std::uint64_t device = 0;
  std::uint64_t allocated_bytes = 0;  // Only a hint: Lustre makes it up for fresh files.
  std::int64_t birth_ns = 0;          // 0 if the file system reports no birth time.
};

// Owns an open descriptor. Its operations block the calling task, and on failure throw an Error
// that names the path. Several tasks may use one handle at once.
class Handle {
 public:
  Handle(Scheduler& scheduler, int fd, std::string path);
  ~Handle();  // Ignores errors, so call close() on a file that was written.
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;

  const std::string& path() const { return path_; }  // The path at the time of opening.
  Scheduler& scheduler() const { return *scheduler_; }

  FileStatus status() const;
  void set_mode(std::uint32_t mode) const;
  void set_group(std::uint32_t group) const;
  void set_times_to_now() const;

  // Reads the extended attribute `key` of this file, or of the entry `name` in this folder. Follows
  // links. The result is empty if the attribute is not set or not supported.
  std::string attribute(const char* key, const std::string& name = {}) const;
  // An empty value removes the attribute.
  void set_attribute(const char* key, std::string value) const;

  void close();

 protected:
  int fd() const { return fd_; }
  void disown() { is_owner_ = false; }  // The destructor then leaves the descriptor open.
  std::string path_of(std::string_view name) const;

  // Performs `request` on this descriptor. Returns the result, or minus the errno.
  std::int64_t attempt(Request request) const;
  // As attempt(), but throws "cannot ACTION PATH/NAME: CAUSE" on failure.
  std::int64_t perform(const Request& request, std::string_view action) const;
  // Throws that error for a `result` that is minus an errno.
  [[noreturn]] void fail(std::int64_t result, std::string_view action,
                         std::string_view name = {}) const;

  // Returns nothing if there is no such entry. An empty `name` means this descriptor itself.
  std::optional<FileStatus> stat(const std::string& name, int flags) const;

 private:
  Scheduler* scheduler_;
  int fd_;
  bool is_owner_ = true;
  std::string path_;
};

// An open regular file.
class File : public Handle {
 public:
  using Handle::Handle;

  // Fills `buffer` unless the file ends first. Returns the bytes read.
  std::size_t read(std::uint64_t offset, std::span<std::byte> buffer) const;
  // Fills `buffers` one after another with one request, which may stop early. Returns the bytes
  // read.
  std::size_t read_once(std::uint64_t offset, std::span<const std::span<std::byte>> buffers) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void write(std::uint64_t offset, std::string_view text) const;

  // Makes the file `size` bytes long, with its blocks allocated if the file system can do that.
  void allocate(std::uint64_t size) const;
  void resize(std::uint64_t size) const;

  // Returns false also if the file system cannot tell.
  bool has_hole_before(std::uint64_t offset) const;

  // Asks the kernel to drop the file's cached pages, so that the next read comes from storage.
  void drop_cache() const;

  void sync() const;
};

}  // namespace stage
