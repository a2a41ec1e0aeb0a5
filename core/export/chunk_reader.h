#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/export/input.h"
#include "io/pipeline/buffer_pool.h"

namespace stage {

// What the readers of one export share: their buffers, the files that stay open, and the headers of
// chunks that have been parsed.
class ChunkFiles {
 public:
  // The most bytes that one read gives.
  static constexpr std::uint64_t kReadBytes = 2 << 20;

  explicit ChunkFiles(const ExportInput& input);

  const ExportInput& input() const { return input_; }
  std::size_t readers() const { return readers_; }

 private:
  friend class ChunkReader;

  // The bytes of a chunk's archive before its elements, and what they say.
  struct KnownHeader {
    std::string bytes;
    StoredTensor stored;
  };

  std::shared_ptr<const File> open(const Entry& file, Caching caching);

  const ExportInput input_;
  const std::size_t readers_;
  Tree folders_;
  BufferPool buffers_;
  bool is_direct_ = true;
  std::map<const Entry*, std::shared_ptr<const File>> open_;
  std::multimap<std::uint64_t, KnownHeader> headers_;    // By the length of the archive.
  std::map<const Chunk*, const StoredTensor*> located_;  // Chunks that are read in parts.
};

// Reads ranges of one file into one buffer. Only a few readers exist at once, and further ones
// wait.
class ChunkReader {
 public:
  ChunkReader(ChunkFiles& files, const Entry& file)
      : files_(files), file_(file), loan_(files.buffers_) {}

  bool holds(std::uint64_t begin, std::uint64_t end) const {
    return begin >= begin_ && end <= end_;
  }
  // Replaces what the buffer holds. Requires: the range is in the file, and at most kReadBytes
  // long.
  void load(std::uint64_t begin, std::uint64_t end);
  // Requires: the buffer holds this byte.
  const std::byte* at(std::uint64_t offset) const { return &loan_.at(0)[offset - begin_]; }

  // Returns where the elements of an archived chunk lie, from the start of its archive. The result
  // is valid until the next call. If the buffer lacks a part of the archive, this replaces it.
  // `is_read_again` says that the answer is worth keeping.
  const StoredTensor& locate(const Chunk& chunk, bool is_read_again);

 private:
  class Archive;

  std::string_view text(std::uint64_t begin, std::uint64_t count);
  std::size_t read(std::uint64_t offset, std::span<std::byte> pages, std::size_t least);

  ChunkFiles& files_;
  const Entry& file_;
  const BufferPool::Loan loan_;
  std::shared_ptr<const File> open_;  // It is closed before the loan ends.
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  StoredTensor parsed_;
};

}  // namespace stage
