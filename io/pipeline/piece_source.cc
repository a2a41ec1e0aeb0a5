#include "io/pipeline/piece_source.h"

#include <algorithm>
#include <string>

#include "io/base/error.h"
#include "io/codec/coder.h"
#include "io/codec/packed_index.h"
#include "io/pipeline/pipeline.h"

namespace stage {
namespace {

// Reads the pieces of an ordinary file, and hashes them.
class PlainPieces final : public PieceSource {
 public:
  PlainPieces(Pipeline& pipeline, BulkFile& file) : pipeline_(pipeline), file_(file) {}

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    if (file_.read(index * kPieceBytes, piece) != piece.size())
      throw ChangedError(file_.file().path());
    Digest digest;
    pipeline_.compute(piece.size(), [&] { digest = hash(piece); });
    return digest;
  }

  std::size_t read_together(std::uint64_t first,
                            std::span<const std::span<std::byte>> pieces) override {
    return file_.read_once(first * kPieceBytes, pieces) / kPieceBytes;
  }

 private:
  Pipeline& pipeline_;
  BulkFile& file_;
};

// Reads the frames of a packed file, unpacks them, and checks them against the file's index.
class PackedPieces final : public PieceSource {
 public:
  PackedPieces(Pipeline& pipeline, BulkFile& file, Packing packing, std::uint64_t size)
      : pipeline_(pipeline), file_(file), index_(PackedIndex::read(file.file(), {packing, size})) {}

  bool needs_spare() const override { return true; }

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> spare) override {
    const PackedIndex::Row& row = index_.rows()[index];
    // Direct I/O can read only whole pages.
    const std::size_t lead = row.offset % page_bytes();
    const std::size_t end = lead + row.frame.size;
    const std::size_t pages = (end + page_bytes() - 1) / page_bytes();
    try {
      if (file_.read(row.offset - lead, spare.first(pages * page_bytes())) < end)
        throw BadFrame{"is cut short"};
      pipeline_.code(piece.size(), [&](Coder& coder) {
        coder.unpack(index_.head().packing, spare.subspan(lead, row.frame.size), row.frame.digest,
                     piece, row.original);
      });
    } catch (const BadFrame& bad) {
      throw damaged_piece(file_.file().path(), index, bad.why);
    }
    return row.original;
  }

 private:
  Pipeline& pipeline_;
  BulkFile& file_;
  const PackedIndex index_;
};

// Serves the pieces of a string in memory.
class TextPieces final : public PieceSource {
 public:
  explicit TextPieces(std::string_view text) : bytes_(std::as_bytes(std::span(text))) {}

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    std::ranges::copy(bytes_.subspan(index * kPieceBytes, piece.size()), piece.begin());
    return hash(piece);
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace

std::unique_ptr<PieceSource> pieces_of(Pipeline& pipeline, BulkFile& file, Packing packing,
                                       std::uint64_t size) {
  if (packing == Packing::kPlain) return std::make_unique<PlainPieces>(pipeline, file);
  return std::make_unique<PackedPieces>(pipeline, file, packing, size);
}

std::unique_ptr<PieceSource> pieces_of(std::string_view text) {
  return std::make_unique<TextPieces>(text);
}

}  // namespace stage
