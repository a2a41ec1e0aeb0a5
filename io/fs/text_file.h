#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/fs/file.h"

namespace stage {

// All of a small file. Throws Failure::kDamaged if it has more than `max_bytes`.
std::string read_whole(const File& file, std::size_t max_bytes);

// Reads a file of any size line by line. `file` must outlive this.
class LineReader {
 public:
  LineReader(const File& file, std::size_t max_line_bytes);

  // The next line without its newline, valid until the next call. Text after the last newline is
  // a torn write, and is not returned. Throws Failure::kDamaged at a line over the limit.
  std::optional<std::string_view> next();

 private:
  const File& file_;
  const std::size_t max_line_bytes_;
  std::string buffer_;
  std::size_t consumed_ = 0;  // Of buffer_.
  std::uint64_t offset_ = 0;  // In the file, of what follows buffer_.
};

// Appends lines to a new file in large writes. `file` must outlive this.
class LineWriter {
 public:
  explicit LineWriter(const File& file) : file_(file) {}

  void add(std::string_view line);
  void flush();

 private:
  const File& file_;
  std::string buffer_;
  std::uint64_t offset_ = 0;
};

}  // namespace stage
