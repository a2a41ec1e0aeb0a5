#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/items/contents.h"
#include "core/transfer/draft_folder.h"
#include "core/transfer/journal.h"
#include "io/codec/packed_index.h"

namespace stage {

// What the journal of an earlier draft vouches for.
class SyncedWork {
 public:
  explicit SyncedWork(const DraftFolder::Taken& draft);

  // The pieces of `file` that need no writing again, in order. If the earlier writer may be alive,
  // only those of a finished file: it could still write to the others.
  std::vector<SyncedPiece> pieces_of(const Entry& file, Packing packing) const;

 private:
  std::vector<SyncedPiece> pieces_;  // By number.
  bool writer_has_ended_;
};

// Of a packed `file` that has `pieces`, which are its first.
PackedIndex index_of(const Entry& file, Packing packing, std::span<const SyncedPiece> pieces);

// Whether a file of `stored_size` bytes can be the one that has `pieces`.
bool can_hold(std::uint64_t stored_size, const Entry& file, Packing packing,
              std::span<const SyncedPiece> pieces);

}  // namespace stage
