#include "core/transfer/synced_work.h"

#include <algorithm>

#include "io/bulk_file.h"
#include "io/codec/packed_writer.h"

namespace stage {

SyncedWork::SyncedWork(const DraftFolder::Taken& draft)
    : pieces_(Journal::read(draft.draft)), writer_has_ended_(draft.writer_has_ended) {
  std::ranges::sort(pieces_, {}, &SyncedPiece::number);
  pieces_.erase(std::ranges::unique(pieces_, {}, &SyncedPiece::number).begin(), pieces_.end());
}

std::vector<SyncedPiece> SyncedWork::pieces_of(const Entry& file, Packing packing) const {
  const auto from = [&](std::uint64_t index) {
    return std::ranges::lower_bound(pieces_, file.first_piece + index, {}, &SyncedPiece::number);
  };
  std::vector<SyncedPiece> pieces(from(0), from(piece_count(file.size())));
  if (pieces.size() == piece_count(file.size())) return pieces;
  if (!writer_has_ended_) return {};
  if (packing == Packing::kPlain) return pieces;

  // A frame's place depends on all before it.
  std::size_t unbroken = 0;
  while (unbroken < pieces.size() && pieces[unbroken].number == file.first_piece + unbroken)
    ++unbroken;
  pieces.resize(unbroken);
  pieces.resize(PackedWriter::written_part(index_of(file, packing, pieces)).rows().size());
  return pieces;
}

PackedIndex index_of(const Entry& file, Packing packing, std::span<const SyncedPiece> pieces) {
  PackedIndex index({packing, file.size()});
  for (const SyncedPiece& piece : pieces) index.add(piece.frame, piece.digest);
  return index;
}

bool can_hold(std::uint64_t stored_size, const Entry& file, Packing packing,
              std::span<const SyncedPiece> pieces) {
  if (packing == Packing::kPlain) return stored_size == file.size();
  const std::uint64_t end = index_of(file, packing, pieces).end();
  return pieces.size() == piece_count(file.size()) ? stored_size == end : stored_size >= end;
}

}  // namespace stage
