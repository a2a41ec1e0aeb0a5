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
  Frame frame;  // Where the piece lies in a packed file.

  bool operator==(const SyncedPiece&) const = default;
};

// A list of a draft's synced pieces. One writer appends to it. Each line has a check of its own,
// so a torn end loses only itself.
class Journal {
 public:
  // The name of the main writer's journal. The names of other writers' journals start with it.
  static constexpr const char* kName = "journal";

  // Creates a journal. `before_first_piece` must make sure that a later command will find it.
  explicit Journal(const Folder& draft, const std::string& name = kName,
                   std::function<void()> before_first_piece = {});

  // Requires: the pieces' bytes are synced.
  void append(std::span<const SyncedPiece> pieces);
  bool has_pieces() const { return has_pieces_; }

  // Returns no pieces if the draft has no such journal, or if the journal has another version.
  static std::vector<SyncedPiece> read(const Folder& draft, const std::string& name = kName);

 private:
  File file_;
  LineWriter lines_;
  std::function<void()> before_first_piece_;
  bool has_pieces_ = false;
};

}  // namespace stage
