#include "io/codec/packed_index.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "io/codec/cursor.h"
#include "io/codec/tensor_coder.h"
#include "io/fs/bulk_file.h"

namespace stage {
namespace {

constexpr std::uint32_t kTensorMagic = 0x5A545389;  // "\x89STZ"
constexpr std::uint32_t kZstdMagic = 0x184D2A5A;    // It marks a frame that zstd skips.
constexpr std::string_view kName = "stagepk";
constexpr unsigned kVersion = 1;

constexpr std::size_t kVersionPlace = 15;
constexpr std::size_t kHeadBytes = 28;
constexpr std::size_t kDigestBytes = 16;
constexpr std::size_t kRowBytes = 4 + 2 * kDigestBytes;
constexpr const char* kChanged = "is not as it was stored";
constexpr const char* kRemedy =
    "use another copy, or repair a staged copy with: stage verify --repair PATH";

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
  return Error(Failure::kDamaged, file.path() + " is damaged: the index before piece 0 " + why,
               kRemedy)
      .about(file.path());
}

struct StoredHead {
  PackedIndex::Head head;  // Its packing is kPlain if the magic number is unknown.
  bool has_name = false;
  std::uint64_t version = 0;
  std::uint64_t piece_bytes = 0;

  bool has_magic() const { return head.packing != Packing::kPlain; }
};

StoredHead take_head(Cursor& cursor) {
  StoredHead stored;
  const std::uint64_t magic = cursor.number(4);
  if (magic == kTensorMagic) stored.head.packing = Packing::kTensor;
  if (magic == kZstdMagic) stored.head.packing = Packing::kZstd;
  cursor.take(4);
  stored.has_name = std::ranges::equal(cursor.take(kName.size()), kName);
  stored.version = cursor.number(1);
  stored.head.original_size = cursor.number(8);
  stored.piece_bytes = cursor.number(4);
  return stored;
}

// Returns the index's bytes, or nothing if the file is too short to hold them.
std::optional<std::vector<std::byte>> load_index(const File& file, std::uint64_t file_size,
                                                 std::uint64_t original_size) {
  if (original_size > kMaxFileBytes || index_bytes(original_size) > file_size) return std::nullopt;
  std::vector<std::byte> bytes(index_bytes(original_size));
  if (file.read(0, bytes) != bytes.size()) throw ChangedError(file.path());
  return bytes;
}

bool ends_with_own_hash(std::span<const std::byte> index) {
  Cursor check(view_of(index.last(kDigestBytes)));
  return take_digest(check) == hash(index.first(index.size() - kDigestBytes));
}

// If the index would be intact with this release's version number, then that byte is damaged, and
// the file is not from a later release.
void refuse_later_version(const File& file, const StoredHead& stored) {
  if (auto index = load_index(file, file.status().stamp.size, stored.head.original_size)) {
    (*index)[kVersionPlace] = std::byte{kVersion};
    if (ends_with_own_hash(*index)) throw damaged_index(file, kChanged);
  }
  throw Error(Failure::kUsage,
              file.path() + " is packed in version " + std::to_string(stored.version) +
                  " of the format, which this release cannot read",
              "use a later release of stage");
}

}  // namespace

Error damaged_piece(const std::string& path, std::uint64_t index, const std::string& why) {
  return Error(Failure::kDamaged, path + " is damaged: piece " + std::to_string(index) + " " + why,
               kRemedy)
      .about(path);
}

PackedIndex::PackedIndex(Head head) : head_(head), end_(index_bytes(head.original_size)) {}

std::optional<PackedIndex::Head> PackedIndex::read_head(const File& file, bool is_named_as_packed) {
  std::array<std::byte, kHeadBytes> bytes{};
  const bool is_short = file.read(0, bytes) < bytes.size();
  Cursor cursor(view_of(bytes));
  const StoredHead stored = take_head(cursor);
  // A damaged packed file must not pass for a plain one, or it would be copied in place of its
  // original.
  if (is_short && (stored.has_magic() || is_named_as_packed))
    throw damaged_index(file, "is cut short");
  if (!stored.has_magic() || !stored.has_name) {
    const bool has_remains =
        (stored.has_magic() || stored.has_name) && stored.piece_bytes == kPieceBytes;
    const bool is_blank = bytes == decltype(bytes){};
    if (has_remains || (is_blank && is_named_as_packed)) throw damaged_index(file, kChanged);
    return std::nullopt;
  }
  if (stored.version > kVersion) refuse_later_version(file, stored);
  read(file, stored.head);  // Check the whole index before the size is believed.
  return stored.head;
}

PackedIndex PackedIndex::read(const File& file, Head expected) {
  const std::uint64_t file_size = file.status().stamp.size;
  const auto bytes = load_index(file, file_size, expected.original_size);
  if (!bytes) throw damaged_index(file, "is cut short");

  Cursor cursor(view_of(*bytes));
  const StoredHead stored = take_head(cursor);
  if (!stored.has_name || stored.head != expected || stored.version != kVersion ||
      stored.piece_bytes != kPieceBytes)
    throw damaged_index(file, "is not that of this file");
  PackedIndex index(expected);
  for (std::uint64_t piece = 0; piece < piece_count(expected.original_size); ++piece) {
    const Frame frame{static_cast<std::uint32_t>(cursor.number(4)), take_digest(cursor)};
    if (frame.size > TensorCoder::frame_limit(piece_size(expected.original_size, piece)))
      throw damaged_piece(file.path(), piece, "has a frame that is too long");
    index.add(frame, take_digest(cursor));
  }
  if (!ends_with_own_hash(*bytes)) throw damaged_index(file, kChanged);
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
  std::uint8_t* at = buffer_of(std::as_writable_bytes(std::span(text))).data();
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
