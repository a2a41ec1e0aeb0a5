#include "io/codec/packed_index.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "io/bulk_file.h"
#include "io/codec/cursor.h"
#include "io/codec/tensor_coder.h"

namespace stage {
namespace {

constexpr std::uint32_t kTensorMagic = 0x5A545389;  // "\x89STZ"
constexpr std::uint32_t kZstdMagic = 0x184D2A5A;    // Of a frame that zstd skips.
constexpr std::string_view kName = "stagepk";
constexpr unsigned kVersion = 1;

constexpr std::size_t kHeadBytes = 28;
constexpr std::size_t kDigestBytes = 16;
constexpr std::size_t kRowBytes = 4 + 2 * kDigestBytes;
constexpr const char* kRemedy = "use another copy; for an item, try: stage verify --repair";

std::uint64_t index_bytes(std::uint64_t original_size) {
  return kHeadBytes + piece_count(original_size) * kRowBytes + kDigestBytes;
}

std::uint8_t* put_digest(std::uint8_t* at, const Digest& digest) {
  return put_number(put_number(at, digest.low, 8), digest.high, 8);
}

Digest take_digest(Cursor& cursor) {
  const std::uint64_t low = cursor.number(8);
  return {cursor.number(8), low};
}

Error damaged_index(const File& file, const std::string& why) {
  return {Failure::kDamaged, file.path() + " is damaged: the index before piece 0 " + why, kRemedy};
}

struct StoredHead {
  PackedIndex::Head head;
  std::uint64_t version = 0;
  std::uint64_t piece_bytes = 0;
};

std::optional<StoredHead> take_head(Cursor& cursor) {
  if (cursor.rest().size() < kHeadBytes) return std::nullopt;
  const std::uint64_t magic = cursor.number(4);
  cursor.take(4);
  if ((magic != kTensorMagic && magic != kZstdMagic) ||
      !std::ranges::equal(cursor.take(kName.size()), kName))
    return std::nullopt;
  const std::uint64_t version = cursor.number(1);
  const PackedIndex::Head head{magic == kTensorMagic ? Packing::kTensor : Packing::kZstd,
                               cursor.number(8)};
  return StoredHead{head, version, cursor.number(4)};
}

}  // namespace

Error damaged_piece(const std::string& path, std::uint64_t index, const std::string& why) {
  return {Failure::kDamaged, path + " is damaged: piece " + std::to_string(index) + " " + why,
          kRemedy};
}

PackedIndex::PackedIndex(Head head) : head_(head), end_(index_bytes(head.original_size)) {}

std::optional<PackedIndex::Head> PackedIndex::read_head(const File& file) {
  std::array<std::byte, kHeadBytes> bytes{};
  Cursor cursor(view_of(bytes).first(file.read(0, bytes)));
  const std::optional<StoredHead> stored = take_head(cursor);
  if (!stored) return std::nullopt;
  if (stored->version > kVersion) {
    throw Error(Failure::kUsage,
                file.path() + " is packed in version " + std::to_string(stored->version) +
                    " of the format, which this release cannot read",
                "use a later release of stage");
  }
  read(file, stored->head);  // So that no damaged size is believed.
  return stored->head;
}

PackedIndex PackedIndex::read(const File& file, Head expected) {
  PackedIndex index(expected);
  const std::uint64_t file_size = file.status().stamp.size;
  if (index.end_ > file_size) throw damaged_index(file, "is cut short");
  if (expected.original_size > kMaxFileBytes) throw damaged_index(file, "is too long");
  std::vector<std::byte> bytes(index.end_);
  if (file.read(0, bytes) != bytes.size()) throw ChangedError(file.path());

  Cursor cursor(view_of(bytes));
  const std::optional<StoredHead> stored = take_head(cursor);
  if (!stored || stored->head != expected || stored->version != kVersion ||
      stored->piece_bytes != kPieceBytes)
    throw damaged_index(file, "is not that of this file");
  for (std::uint64_t piece = 0; piece < piece_count(expected.original_size); ++piece) {
    const Frame frame{static_cast<std::uint32_t>(cursor.number(4)), take_digest(cursor)};
    if (frame.size > TensorCoder::frame_limit(piece_size(expected.original_size, piece)))
      throw damaged_piece(file.path(), piece, "has a frame that is too long");
    index.add(frame, take_digest(cursor));
  }
  if (take_digest(cursor) != hash(std::span(bytes).first(bytes.size() - kDigestBytes)))
    throw damaged_index(file, "is not as it was stored");
  if (file_size > index.end_) {
    throw damaged_piece(file.path(), std::max<std::size_t>(index.rows_.size(), 1) - 1,
                        "is followed by bytes that do not belong there");
  }
  return index;
}

void PackedIndex::add(const Frame& frame, const Digest& original) {
  rows_.push_back({end_, frame, original});
  end_ += frame.size;
}

std::string PackedIndex::encode() const {
  STAGE_CHECK(rows_.size() == piece_count(head_.original_size));
  std::string text(index_bytes(head_.original_size), '\0');
  std::uint8_t* at = room_of(std::as_writable_bytes(std::span(text))).data();
  at = put_number(at, head_.packing == Packing::kTensor ? kTensorMagic : kZstdMagic, 4);
  at = put_number(at, text.size() - 8, 4);
  at = put_number(std::ranges::copy(kName, at).out, kVersion, 1);
  at = put_number(put_number(at, head_.original_size, 8), kPieceBytes, 4);
  for (const Row& row : rows_)
    at = put_digest(put_digest(put_number(at, row.frame.size, 4), row.frame.digest), row.original);
  put_digest(at, hash(std::string_view(text).substr(0, text.size() - kDigestBytes)));
  return text;
}

}  // namespace stage
