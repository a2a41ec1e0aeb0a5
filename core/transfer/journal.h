#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/codec/frame.h"
#include "io/folder.h"
#include "io/hash.h"
#include "io/text_file.h"

namespace stage {

// A piece of a draft that a power cut cannot take back.
struct SyncedPiece {
  std::uint64_t number = 0;  // Among all the pieces of the source, in order.
  Digest digest;
  Frame frame;  // In a packed file.

  bool operator==(const SyncedPiece&) const = default;
};

// A draft's list of its synced pieces. One writer appends to it. Each line has a check of its own,
// so a torn end loses only itself.
class Journal {
 public:
  explicit Journal(const Folder& draft);  // Starts a new one.

  // Requires: the pieces' bytes are synced.
  void append(std::span<const SyncedPiece> pieces);

  // Empty if the draft has no journal, or one of another version.
  static std::vector<SyncedPiece> read(const Folder& draft);

 private:
  File file_;
  LineWriter lines_;
};

}  // namespace stage
