#include "core/items/file_bytes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace stage {
namespace {

constexpr std::size_t kLargeReadBytes = 8 << 20;

// The headers of many files are read at once, and each may claim hundreds of MiB. So large reads
// take turns: one is parsed and freed before the next task runs.
std::shared_ptr<Semaphore> turns_for_large_reads(Scheduler& scheduler) {
  thread_local std::map<const Scheduler*, std::weak_ptr<Semaphore>> in_use;
  std::erase_if(in_use, [](const auto& one) { return one.second.expired(); });
  if (const auto found = in_use.find(&scheduler); found != in_use.end())
    return found->second.lock();
  const auto turns = std::make_shared<Semaphore>(scheduler, 1);
  in_use[&scheduler] = turns;
  return turns;
}

// Serves reads at any offset through a callback, and cuts them off at the file's size.
class FileBytes final : public Bytes {
 public:
  using Fill = std::function<void(std::uint64_t offset, std::span<std::byte> part)>;

  FileBytes(Scheduler& scheduler, std::uint64_t size, Fill fill)
      : scheduler_(scheduler), size_(size), fill_(std::move(fill)) {}

  std::uint64_t size() const override { return size_; }

  std::string read(std::uint64_t offset, std::size_t count) const override {
    count = std::min<std::uint64_t>(count, size_ - std::min(offset, size_));
    std::shared_ptr<Semaphore> turns;
    std::optional<Semaphore::Permit> turn;
    if (count > kLargeReadBytes) {
      turns = turns_for_large_reads(scheduler_);
      turn.emplace(*turns);
    }
    std::string bytes(count, '\0');
    if (!bytes.empty()) fill_(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

 private:
  Scheduler& scheduler_;
  std::uint64_t size_;
  Fill fill_;
};

}  // namespace

// A trainer that saves over the file may have cut it since. The rest then reads as zeros, as it
// would if the trainer had made it full length first.
std::unique_ptr<Bytes> bytes_of(std::shared_ptr<const File> file, std::uint64_t size) {
  Scheduler& scheduler = file->scheduler();
  return std::make_unique<FileBytes>(
      scheduler, size, [shared = std::move(file)](std::uint64_t offset, std::span<std::byte> part) {
        shared->read(offset, part);
      });
}

std::unique_ptr<Bytes> bytes_of(File file, std::uint64_t size) {
  return bytes_of(std::make_shared<const File>(std::move(file)), size);
}

std::unique_ptr<Bytes> bytes_of(Scheduler& scheduler, std::function<void(Pass)> read,
                                std::uint64_t size) {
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
  return std::make_unique<FileBytes>(scheduler, size, fill);
}

}  // namespace stage
