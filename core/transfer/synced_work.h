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
  // it could still write to an unfinished file, so none of that file's pieces count.
  std::vector<SyncedPiece> pieces_of(const Entry& file, Packing packing) const;

 private:
  std::vector<SyncedPiece> pieces_;  // Sorted by number.
  bool writers_have_ended_;
};

// The name of the journal that this process keeps as the draft's extra writer `number`. The name
// has the process's token. The writer creates the journal before it opens anything else in the
// draft.
std::string journal_of_writer(std::size_t number);
// Renames the journals of all extra writers, or of the writer `number`, to show that the writer has
// ended. Requires: those writers have closed all files, or have ended.
void sign_off_writers(const Folder& draft, std::optional<std::size_t> number = {});

// The index of a packed `file` whose first pieces are `pieces`.
PackedIndex index_of(const Entry& file, Packing packing, std::span<const SyncedPiece> pieces);

// Whether a file of `stored_size` bytes can be the copy of `file` that has `pieces`.
bool can_hold(std::uint64_t stored_size, const Entry& file, Packing packing,
              std::span<const SyncedPiece> pieces);

}  // namespace stage
