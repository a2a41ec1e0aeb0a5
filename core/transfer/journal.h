#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "io/base/hash.h"
#include "io/codec/frame.h"
#include "io/fs/folder.h"
#include "io/fs/text_file.h"

namespace stage {

// A piece of a draft that a power cut cannot take back.
struct SyncedPiece {
  std::uint64_t number = 0;  // Among all the pieces of the source, in order.
  Digest digest;
  Frame frame;  // In a packed file.

  bool operator==(const SyncedPiece&) const = default;
};

// A list of a draft's synced pieces. One writer appends to it. Each line has a check of its own,
// so a torn end loses only itself.
class Journal {
 public:
  // That of the draft's own writer. Those of other writers start with it.
  static constexpr const char* kName = "journal";

  // Starts a new one. `before_first_piece` makes sure that a later run will find it.
  explicit Journal(const Folder& draft, const std::string& name = kName,
                   std::function<void()> before_first_piece = {});

  // Requires: the pieces' bytes are synced.
  void append(std::span<const SyncedPiece> pieces);
  bool has_pieces() const { return has_pieces_; }

  // Empty if the draft has no such journal, or one of another version.
  static std::vector<SyncedPiece> read(const Folder& draft, const std::string& name = kName);

 private:
  File file_;
  LineWriter lines_;
  std::function<void()> before_first_piece_;
  bool has_pieces_ = false;
};

}  // namespace stage
