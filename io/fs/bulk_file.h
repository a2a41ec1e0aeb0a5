#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "io/fs/folder.h"

namespace stage {

// The size of a piece, which is the unit of hashing, resuming and parallel work.
inline constexpr std::uint64_t kPieceBytes = std::uint64_t{4} << 20;
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{4} << 40;

constexpr std::uint64_t piece_count(std::uint64_t file_bytes) {
  return file_bytes / kPieceBytes + (file_bytes % kPieceBytes == 0 ? 0 : 1);
}

constexpr bool is_large(std::uint64_t file_bytes) { return file_bytes > kPieceBytes; }

// The size of the piece `index`. Only a file's last piece is shorter than kPieceBytes.
constexpr std::size_t piece_size(std::uint64_t file_bytes, std::uint64_t index) {
  return std::min(kPieceBytes, file_bytes - index * kPieceBytes);
}

std::size_t page_bytes();

// A file that is read or written piece by piece. A large file uses direct I/O, which saves most of
// the CPU time. The page cache is used for its unaligned tail, and where the file system refuses
// direct I/O.
//
// Offsets and buffers must be page-aligned. Several tasks may use one BulkFile at once.
class BulkFile {
 public:
  // `size` is what the file is expected to hold.
  static BulkFile to_read(const Folder& parent, const std::string& name, Links links,
                          std::uint64_t size);
  // `file` must be the entry `name` in `parent`, open for writing.
  static BulkFile to_write(const Folder& parent, const std::string& name, File file,
                           std::uint64_t size);

  const File& file() const { return buffered_; }
  bool is_direct() const { return direct_ && !direct_refused_; }

  // Fills `buffer` unless the file ends first. Returns the bytes read.
  std::size_t read(std::uint64_t offset, std::span<std::byte> buffer);
  // As File::read_once(), for buffers of whole pages. Reads nothing without direct I/O, since the
  // kernel then chooses the size of the requests itself.
  std::size_t read_once(std::uint64_t offset, std::span<const std::span<std::byte>> buffers);
  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  // Writes like write(), but skips runs of zeros. Requires: the file already reads as zeros there.
  void write_keeping_holes(std::uint64_t offset, std::span<const std::byte> bytes);

  void close();

 private:
  explicit BulkFile(File buffered) : buffered_(std::move(buffered)) {}

  // Calls `transfer(direct_file, byte_count)` for the page-aligned part of `size` bytes. Returns
  // the number of bytes transferred, which is 0 if direct I/O is refused.
  template <typename Transfer>
  std::size_t directly(std::size_t size, const Transfer& transfer);

  File buffered_;
  std::optional<File> direct_;
  bool direct_refused_ = false;
};

}  // namespace stage
