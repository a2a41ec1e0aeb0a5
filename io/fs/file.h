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

// The numbers are part of every item's identity.
enum class FileType : std::uint8_t { kFile = 0, kFolder = 1, kLink = 2, kSpecial = 3 };

// What tells one state of a file from another without reading it.
struct Stamp {
  std::uint64_t size = 0;
  std::uint64_t inode = 0;
  std::int64_t mtime_ns = 0;
  std::int64_t ctime_ns = 0;

  bool operator==(const Stamp&) const = default;
};

struct FileStatus {
  FileType type = FileType::kFile;
  std::uint32_t mode = 0;  // The twelve permission bits.
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  Stamp stamp;
  std::int64_t atime_ns = 0;
  std::uint64_t device = 0;
  std::uint64_t allocated_bytes = 0;  // Only a hint: Lustre makes it up for fresh files.
  std::int64_t birth_ns = 0;          // 0 where the file system does not say.
};

// An open descriptor. Its operations block the calling task and throw Error, naming the path.
// Tasks may share one.
class Handle {
 public:
  Handle(Scheduler& scheduler, int fd, std::string path);
  ~Handle();  // Ignores errors: call close() on what was written.
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;

  const std::string& path() const { return path_; }  // As it was when opened.
  Scheduler& scheduler() const { return *scheduler_; }

  FileStatus status() const;
  void set_mode(std::uint32_t mode) const;
  void set_group(std::uint32_t group) const;
  void set_times_to_now() const;

  // The extended attribute `key` of this, or of the entry `name` in this folder, following links.
  // Empty if it is not set, or the file system has none.
  std::string attribute(const char* key, const std::string& name = {}) const;
  // An empty value removes the attribute.
  void set_attribute(const char* key, std::string value) const;

  void close();

 protected:
  int fd() const { return fd_; }
  std::string path_of(std::string_view name) const;

  // Performs `request` on this descriptor. Returns the result, or minus the errno.
  std::int64_t attempt(Request request) const;
  // The same, but throws "cannot `action` PATH/`request.name`: CAUSE" on failure.
  std::int64_t perform(const Request& request, std::string_view action) const;
  // Nothing if there is no such entry. The empty name is this descriptor itself.
  std::optional<FileStatus> stat(const std::string& name, int flags) const;

 private:
  Scheduler* scheduler_;
  int fd_;
  std::string path_;
};

class File : public Handle {
 public:
  using Handle::Handle;

  // Fills `buffer` unless the file ends first. Returns the bytes read.
  std::size_t read(std::uint64_t offset, std::span<std::byte> buffer) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void write(std::uint64_t offset, std::string_view text) const;

  // Makes the file `size` bytes long, with its blocks allocated if the file system can do that.
  void allocate(std::uint64_t size) const;
  void resize(std::uint64_t size) const;

  // False where the file system cannot tell.
  bool has_hole_before(std::uint64_t offset) const;

  // Asks that the next read come from storage.
  void drop_cache() const;

  void sync() const;
};

}  // namespace stage
