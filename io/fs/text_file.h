#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/fs/file.h"

namespace stage {

// Reads all of a small file. Throws Failure::kDamaged if it has more than `max_bytes`.
std::string read_whole(const File& file, std::size_t max_bytes);

// Reads a file of any size line by line. `file` must outlive the reader.
class LineReader {
 public:
  LineReader(const File& file, std::size_t max_line_bytes);

  // Returns the next line without its newline; the view is valid until the next call. Text after
  // the last newline is a torn write, and is not returned. Throws Failure::kDamaged if a line is
  // over the limit.
  std::optional<std::string_view> next();

 private:
  const File& file_;
  const std::size_t max_line_bytes_;
  std::string buffer_;
  std::size_t consumed_ = 0;  // The bytes of buffer_ that have been returned.
  std::uint64_t offset_ = 0;  // The file offset at which buffer_ ends.
};

// Appends lines to a new file in large writes. `file` must outlive the writer.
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
