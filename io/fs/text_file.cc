#include "io/fs/text_file.h"

#include <algorithm>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kFirstBlockBytes = std::size_t{16} << 10;
constexpr std::size_t kBlockBytes = std::size_t{1} << 20;

// Reads a block at `offset` and appends it to `text`. Blocks grow with the offset. Returns the
// bytes read, which is 0 at the end of the file.
std::size_t append_block(const File& file, std::uint64_t offset, std::string& text) {
  const std::size_t before = text.size();
  text.resize(before + std::clamp<std::uint64_t>(offset, kFirstBlockBytes, kBlockBytes));
  const std::size_t count =
      file.read(offset, std::as_writable_bytes(std::span(text)).subspan(before));
  text.resize(before + count);
  return count;
}

}  // namespace

std::string read_whole(const File& file, std::size_t max_bytes) {
  std::string text;
  while (append_block(file, text.size(), text) >= kFirstBlockBytes && text.size() <= max_bytes) {
  }
  if (text.size() > max_bytes) {
    throw Error(Failure::kDamaged,
                file.path() + " is larger than " + std::to_string(max_bytes) + " bytes");
  }
  return text;
}

LineReader::LineReader(const File& file, std::size_t max_line_bytes)
    : file_(file), max_line_bytes_(max_line_bytes) {}

std::optional<std::string_view> LineReader::next() {
  std::size_t end = buffer_.find('\n', consumed_);
  while (end == std::string::npos) {
    buffer_.erase(0, consumed_);
    consumed_ = 0;
    if (buffer_.size() > max_line_bytes_) {
      throw Error(Failure::kDamaged, file_.path() + " has a line of more than " +
                                         std::to_string(max_line_bytes_) + " bytes");
    }
    const std::size_t count = append_block(file_, offset_, buffer_);
    if (count == 0) return std::nullopt;
    offset_ += count;
    end = buffer_.find('\n', buffer_.size() - count);
  }
  const std::string_view line(buffer_.data() + consumed_, end - consumed_);
  consumed_ = end + 1;
  return line;
}

void LineWriter::add(std::string_view line) {
  buffer_.append(line).push_back('\n');
  if (buffer_.size() >= kBlockBytes) flush();
}

void LineWriter::flush() {
  file_.write(offset_, buffer_);
  offset_ += buffer_.size();
  buffer_.clear();
}

}  // namespace stage
