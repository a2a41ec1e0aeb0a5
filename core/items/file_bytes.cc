#include "core/items/file_bytes.h"

#include <algorithm>
#include <utility>

namespace stage {
namespace {

// Fills a string with the part of a file at an offset.
class FileBytes final : public Bytes {
 public:
  using Fill = std::function<void(std::uint64_t offset, std::span<std::byte> part)>;

  FileBytes(std::uint64_t size, Fill fill) : size_(size), fill_(std::move(fill)) {}

  std::uint64_t size() const override { return size_; }

  std::string read(std::uint64_t offset, std::size_t count) const override {
    std::string bytes(std::min<std::uint64_t>(count, size_ - std::min(offset, size_)), '\0');
    if (!bytes.empty()) fill_(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

 private:
  std::uint64_t size_;
  Fill fill_;
};

}  // namespace

// A trainer that saves over the file may have cut it since. The rest then reads as zeros, as it
// would if the trainer had made it full length first.
std::unique_ptr<Bytes> bytes_of(std::shared_ptr<const File> file, std::uint64_t size) {
  return std::make_unique<FileBytes>(
      size, [shared = std::move(file)](std::uint64_t offset, std::span<std::byte> part) {
        shared->read(offset, part);
      });
}

std::unique_ptr<Bytes> bytes_of(File file, std::uint64_t size) {
  return bytes_of(std::make_shared<const File>(std::move(file)), size);
}

std::unique_ptr<Bytes> bytes_of(std::function<void(Pass)> read, std::uint64_t size) {
  const auto fill = [read = std::move(read)](std::uint64_t offset, std::span<std::byte> part) {
    const std::uint64_t end = offset + part.size();
    const auto skip = [&](std::uint64_t index) {
      return index < offset / kPieceBytes || index * kPieceBytes >= end;
    };
    const auto take = [&](const Piece& piece) {
      const std::uint64_t from = std::max(offset, piece.offset());
      const std::uint64_t to = std::min(end, piece.offset() + piece.bytes.size());
      std::ranges::copy(piece.bytes.subspan(from - piece.offset(), to - from),
                        &part[from - offset]);
    };
    read({.skip = skip, .consume = take});
  };
  return std::make_unique<FileBytes>(size, fill);
}

}  // namespace stage
