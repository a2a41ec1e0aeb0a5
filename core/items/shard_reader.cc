#include "core/items/shard_reader.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "io/base/error.h"
#include "io/pipeline/pipeline.h"

namespace stage {
namespace {

constexpr std::size_t kFewestPiecesAhead = 4;
constexpr std::size_t kMostPiecesAhead = 16;

// A piece is dropped as soon as its files have been read, so the cache fills only if some are not.
constexpr std::size_t cache_limit(std::size_t ahead) { return 2 * ahead + 4; }

}  // namespace

struct ShardReader::OpenShard {
  BulkFile file;
  std::unique_ptr<PieceSource> pieces;
};

struct ShardReader::Cached {
  std::shared_ptr<OpenShard> shard;  // It stays open while any of its pieces is cached.
  std::optional<BufferPool::Loan> buffer;
  bool is_loaded = false;
  std::exception_ptr failure;
  std::uint32_t reads = 0;
  std::uint64_t last_use = 0;
};

class ShardReader::Member final : public PieceSource {
 public:
  Member(ShardReader& reader, std::uint64_t position) : reader_(reader), position_(position) {}

  Digest read(std::uint64_t /*index*/, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    reader_.read(position_, piece);
    Digest digest;
    reader_.context_.pipeline().compute(piece.size(), [&] { digest = hash(piece); });
    return digest;
  }

 private:
  ShardReader& reader_;
  const std::uint64_t position_;
};

// The reader has buffers of its own, since its callers hold the pipeline's while they wait for it.
ShardReader::ShardReader(Context& context, Folder root, Contents shards)
    : context_(context),
      root_(std::move(root)),
      shards_(std::move(shards)),
      ahead_(std::clamp(context.pipeline().tuning().window.pieces / 2, kFewestPiecesAhead,
                        kMostPiecesAhead)),
      buffers_(context.scheduler, cache_limit(ahead_) + 1, kPieceBytes),
      spares_(context.scheduler, ahead_, spare_bytes(kPieceBytes)),
      opening_(context.scheduler, 1),
      loaded_(context.scheduler),
      loads_(context.scheduler, cache_limit(ahead_)) {
  for (const Entry& shard : shards_.entries())
    members_in_.resize(members_in_.size() + piece_count(shard.size()));
}

void ShardReader::expect(const Entry& member, const Entry& shard, std::uint64_t offset) {
  if (member.size() == 0) return;
  const std::uint64_t position = shard.first_piece * kPieceBytes + offset;
  positions_.resize(std::max<std::size_t>(positions_.size(), member.first_piece + 1));
  positions_[member.first_piece] = position;
  for (std::uint64_t number = position / kPieceBytes;
       number < piece_count(position + member.size()); ++number)
    ++members_in_[number];
}

std::unique_ptr<PieceSource> ShardReader::pieces_of(const Entry& member) {
  return std::make_unique<Member>(*this, member.size() > 0 ? positions_.at(member.first_piece) : 0);
}

void ShardReader::read(std::uint64_t position, std::span<std::byte> data) {
  while (!data.empty()) {
    const std::uint64_t number = position / kPieceBytes;
    const std::shared_ptr<Cached> piece = start_loading(number);
    const std::uint32_t reads = ++piece->reads;
    if (reads == 1) read_ahead_of(number);
    while (!piece->is_loaded) loaded_.wait();
    if (piece->failure) std::rethrow_exception(piece->failure);
    const std::size_t at = position % kPieceBytes;
    const std::size_t count = std::min<std::size_t>(data.size(), kPieceBytes - at);
    std::ranges::copy(piece->buffer.value().at(0).subspan(at, count), data.begin());
    position += count;
    data = data.subspan(count);
    if (reads == members_in_[number]) forget(number);
  }
}

// It never waits: the caller holds a piece, whose buffer a load may be waiting for.
void ShardReader::read_ahead_of(std::uint64_t number) {
  for (std::size_t left = ahead_; left > 0 && ++number < members_in_.size();) {
    if (members_in_[number] == 0) continue;
    if (loads_.is_full()) return;
    if (!cache_.contains(number)) start_loading(number);
    --left;
  }
}

std::shared_ptr<ShardReader::Cached> ShardReader::start_loading(std::uint64_t number) {
  const auto [at, is_new] = cache_.try_emplace(number);
  if (is_new) at->second = std::make_shared<Cached>();
  std::shared_ptr<Cached> piece = at->second;
  piece->last_use = ++uses_;
  if (!is_new) return piece;
  if (cache_.size() > cache_limit(ahead_)) {
    const auto last_use = [](const auto& cached) { return cached.second->last_use; };
    forget(std::ranges::min_element(cache_, {}, last_use)->first);
  }
  loads_.spawn([this, number, piece] {
    try {
      load(number, *piece);
    } catch (const Error&) {  // It counts only if somebody asks for the piece.
      piece->failure = std::current_exception();
    }
    piece->is_loaded = true;
    loaded_.notify_all();
  });
  return piece;
}

// The piece is destroyed outside the map, because closing its shard lets other tasks run.
void ShardReader::forget(std::uint64_t number) { const auto node = cache_.extract(number); }

void ShardReader::load(std::uint64_t number, Cached& piece) {
  const Entry& shard =
      *std::prev(std::ranges::upper_bound(shards_.entries(), number, {}, &Entry::first_piece));
  const std::uint64_t index = number - shard.first_piece;
  piece.shard = open(shard);
  const std::span<std::byte> room =
      piece.buffer.emplace(buffers_).at(0).first(piece_size(shard.size(), index));
  std::optional<BufferPool::Loan> spare;
  if (piece.shard->pieces->needs_spare()) spare.emplace(spares_);
  const Digest digest =
      piece.shard->pieces->read(index, room, spare ? spare->at(0) : std::span<std::byte>());
  const Digest known = shards_.pieces_of(shard)[index];
  if (known != kUnhashed && known != digest)
    throw changed_piece(root_.path_of(shard.stored_path()), index);
}

std::shared_ptr<ShardReader::OpenShard> ShardReader::open(const Entry& shard) {
  const Semaphore::Permit alone(opening_);
  if (std::shared_ptr<OpenShard> known = open_shards_[&shard].lock()) return known;
  const auto opened = std::make_shared<OpenShard>(
      OpenShard{BulkFile::to_read(root_, shard.stored_path(), Links::kKeep, shard.size())});
  opened->pieces =
      stage::pieces_of(context_.pipeline(), opened->file, shard.form.packing, shard.size());
  open_shards_[&shard] = opened;
  return opened;
}

}  // namespace stage
