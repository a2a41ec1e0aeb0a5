#include "core/transfer/synced_work.h"

#include <algorithm>
#include <iterator>

#include "io/fs/bulk_file.h"
#include "io/pipeline/packed_writer.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// Names are journal.NUMBER.WRITER.
std::string journal_prefix(std::optional<std::size_t> number = {}) {
  return std::string(Journal::kName) + "." + (number ? std::to_string(*number) + "." : "");
}

}  // namespace

std::string journal_of_writer(std::size_t number) {
  return journal_prefix(number) + process_token();
}

void sign_off_writers(const Folder& draft, std::optional<std::size_t> number) {
  for (const std::string& name : draft.names()) {
    if (name.starts_with(journal_prefix(number)) && name != without_writer(name))
      rename_if_there(draft, name, draft, without_writer(name));
  }
}

SyncedWork::SyncedWork(const DraftFolder::Taken& draft)
    : pieces_(Journal::read(draft.draft)), writers_have_ended_(draft.writer_has_ended) {
  for (const std::string& name : draft.draft.names()) {
    if (!name.starts_with(journal_prefix())) continue;
    writers_have_ended_ = writers_have_ended_ && has_writer_ended(name);
    std::ranges::copy(Journal::read(draft.draft, name), std::back_inserter(pieces_));
  }
  std::ranges::sort(pieces_, {}, &SyncedPiece::number);
  pieces_.erase(std::ranges::unique(pieces_, {}, &SyncedPiece::number).begin(), pieces_.end());
}

std::vector<SyncedPiece> SyncedWork::pieces_of(const Entry& file, Packing packing) const {
  const auto from = [&](std::uint64_t index) {
    return std::ranges::lower_bound(pieces_, file.first_piece + index, {}, &SyncedPiece::number);
  };
  std::vector<SyncedPiece> pieces(from(0), from(piece_count(file.size())));
  if (pieces.size() == piece_count(file.size())) return pieces;
  if (!writers_have_ended_) return {};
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
