#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/items/contents.h"
#include "core/items/draft_folder.h"
#include "core/transfer/journal.h"
#include "io/codec/packed_index.h"

namespace stage {

// What the journals of an earlier draft vouch for.
class SyncedWork {
 public:
  explicit SyncedWork(const DraftFolder::Taken& draft);

  // The pieces of `file` that need no writing again, in order. If an earlier writer may be alive,
  // only those of a finished file: it could still write to the others.
  std::vector<SyncedPiece> pieces_of(const Entry& file, Packing packing) const;

 private:
  std::vector<SyncedPiece> pieces_;  // By number.
  bool writers_have_ended_;
};

// The name of the journal of the draft's further writer `number`, which says what process that is.
// The writer makes it before it opens anything in the draft.
std::string journal_of_writer(std::size_t number);
// Marks the journals of the further writers as having none, or only that of `number`. Requires:
// they have closed all files, or have ended.
void sign_off_writers(const Folder& draft, std::optional<std::size_t> number = {});

// Of a packed `file` that has `pieces`, which are its first.
PackedIndex index_of(const Entry& file, Packing packing, std::span<const SyncedPiece> pieces);

// Whether a file of `stored_size` bytes can be the one that has `pieces`.
bool can_hold(std::uint64_t stored_size, const Entry& file, Packing packing,
              std::span<const SyncedPiece> pieces);

}  // namespace stage
