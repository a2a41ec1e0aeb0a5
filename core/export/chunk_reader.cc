#include "core/export/chunk_reader.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace stage {
namespace {

constexpr std::size_t kMaxChunkReaders = 32;
constexpr std::size_t kShareOfDescriptors = 4;
constexpr std::size_t kMaxKnownHeaders = 16 << 10;
constexpr std::size_t kMaxLocatedChunks = 64 << 10;
constexpr std::size_t kMaxHeadersOfOneLength = 16;
constexpr std::uint64_t kMaxChunkHeaderBytes = 2048;
constexpr std::uint64_t kZipEndBytes = 22;

}  // namespace

ChunkFiles::ChunkFiles(const ExportInput& input)
    : input_(input),
      readers_(std::min(kMaxChunkReaders, input.context.depth())),
      folders_(input.source.listing().root(), Links::kFollow),
      buffers_(input.context.scheduler, readers_, kReadBytes + 2 * page_bytes()) {}

// The files are read in turn, again and again, so it is no use to keep the most recent ones open.
// The first ones stay open.
std::shared_ptr<const File> ChunkFiles::open(const Entry& file, Caching caching) {
  if (const auto known = open_.find(&file); known != open_.end()) return known->second;
  std::shared_ptr<const File> opened;
  try {
    opened = std::make_shared<const File>(folders_.folder_holding(file.path)->open_to_read(
        name_of(file.path), Links::kFollow, caching));
  } catch (const Error& error) {
    if (error.failure() != Failure::kNotFound && error.code() != ELOOP) throw;
  }
  if (!opened || opened->status().stamp != file.stamp)
    throw ChangedError(input_.path_of(file.path));
  const bool is_outdated = caching == Caching::kDirect && !is_direct_;
  if (open_.size() < input_.context.caller.limits.open_files / kShareOfDescriptors && !is_outdated)
    open_.emplace(&file, opened);
  return opened;
}

// Direct I/O costs less CPU time, and keeps the kernel from reading ahead into the optimizer's
// state. If it is refused or stops early, the export goes on through the page cache.
std::size_t ChunkReader::read(std::uint64_t offset, std::span<std::byte> pages, std::size_t least) {
  if (files_.is_direct_) {
    try {
      if (!open_) open_ = files_.open(file_, Caching::kDirect);
      const std::size_t got = open_->read_once(offset, {&pages, 1});
      if (got >= least) return got;
    } catch (const Error& error) {
      if (error.code() != EINVAL && error.code() != EOPNOTSUPP) throw;
    }
    // Closing a file lets other tasks run, so the map is emptied first.
    if (std::exchange(files_.is_direct_, false)) std::exchange(files_.open_, {});
  }
  open_ = files_.open(file_, Caching::kBuffered);
  return open_->read(offset, pages.first(least));
}

void ChunkReader::load(std::uint64_t begin, std::uint64_t end) {
  const std::size_t page = page_bytes();
  begin_ = begin - begin % page;
  const std::size_t least = end - begin_;
  end_ = begin_ + read(begin_, loan_.at(0).first((least + page - 1) / page * page), least);
  if (end_ < end) throw ChangedError(files_.input_.path_of(file_.path));
}

std::string_view ChunkReader::text(std::uint64_t begin, std::uint64_t count) {
  if (!holds(begin, begin + count)) load(begin, begin + count);
  // NOLINTNEXTLINE(*-reinterpret-cast)
  return {reinterpret_cast<const char*>(at(begin)), count};
}

// Presents the archive of one chunk as a file.
class ChunkReader::Archive final : public Bytes {
 public:
  Archive(ChunkReader& reader, const Chunk& chunk) : reader_(reader), chunk_(chunk) {}

  std::uint64_t size() const override { return chunk_.archive_bytes; }
  std::string read(std::uint64_t offset, std::size_t count) const override {
    std::string bytes;
    for (const std::uint64_t end = std::min(size(), offset + count); offset < end;
         offset += ChunkFiles::kReadBytes)
      bytes += reader_.text(chunk_.offset + offset, std::min(end - offset, ChunkFiles::kReadBytes));
    return bytes;
  }

 private:
  ChunkReader& reader_;
  const Chunk& chunk_;
};

// The chunks of equal shape have equal headers, so only one of them is parsed.
const StoredTensor& ChunkReader::locate(const Chunk& chunk, bool is_read_again) {
  if (const auto known = files_.located_.find(&chunk); known != files_.located_.end())
    return *known->second;
  const std::uint64_t length = chunk.archive_bytes;
  const bool has_end =
      length > kZipEndBytes &&
      text(chunk.offset + length - kZipEndBytes, kZipEndBytes).starts_with("PK\5\6");
  const std::string_view head = text(chunk.offset, std::min(length, kMaxChunkHeaderBytes));
  auto& headers = files_.headers_;
  for (auto [known, end] = headers.equal_range(length); has_end && known != end; ++known) {
    if (!head.starts_with(known->second.bytes)) continue;
    if (files_.located_.size() == kMaxLocatedChunks) files_.located_.clear();
    if (is_read_again) files_.located_[&chunk] = &known->second.stored;
    return known->second.stored;
  }
  const std::string own_head(head);
  const Archive bytes(*this, chunk);
  const TorchArchive archive = read_torch_archive(bytes);
  LocatedTensor located{archive.check};
  if (archive.root.exists()) located = locate_tensor(bytes, archive, archive.root);
  // The metadata has promised an archive here.
  if (!own_head.starts_with("PK\3\4")) located.check = {Soundness::kDamaged, "is not there"};
  located.check.why =
      "has a chunk at byte " + std::to_string(chunk.offset) + " that " + located.check.why;
  files_.input_.require(located.check, file_);
  const std::string header = own_head.substr(0, located.begin);
  const auto [first, last] = headers.equal_range(length);
  if (header.size() == located.begin && header.find("data.pkl") != header.npos &&
      headers.size() < kMaxKnownHeaders && headers.count(length) < kMaxHeadersOfOneLength &&
      std::none_of(first, last, [&](const auto& known) { return known.second.bytes == header; }))
    headers.emplace(length, ChunkFiles::KnownHeader{header, located.stored});
  return parsed_ = std::move(located.stored);
}

}  // namespace stage
