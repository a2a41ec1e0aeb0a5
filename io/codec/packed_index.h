#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/base/error.h"
#include "io/codec/frame.h"
#include "io/codec/packing.h"
#include "io/fs/file.h"

namespace stage {

// The index at the start of a packed file. It gives the size and the hash of each piece's frame,
// and the hash of the piece's original bytes.
class PackedIndex {
 public:
  struct Head {
    Packing packing = Packing::kPlain;
    std::uint64_t original_size = 0;

    bool operator==(const Head&) const = default;
  };

  struct Row {
    std::uint64_t offset = 0;  // Where the frame starts in the packed file.
    Frame frame;
    Digest original;
  };

  explicit PackedIndex(Head head);  // The new index has no rows.

  // Returns nothing if the file is not packed. Throws Failure::kUsage for a later format, and
  // Failure::kDamaged for a packed file with a damaged index. If the file `is_named_as_packed`, a
  // start that is cut short or all zeros counts as such damage.
  static std::optional<Head> read_head(const File& file, bool is_named_as_packed);
  // Throws Failure::kDamaged unless the file has an intact index that matches `expected`, and no
  // bytes after its last frame. A missing frame is noticed only when it is read.
  static PackedIndex read(const File& file, Head expected);

  const Head& head() const { return head_; }
  const std::vector<Row>& rows() const { return rows_; }
  std::uint64_t end() const { return end_; }  // Where the last frame so far ends.

  void add(const Frame& frame, const Digest& original);
  std::string encode() const;  // Requires: each piece has its row.

 private:
  Head head_;
  std::vector<Row> rows_;
  std::uint64_t end_;
};

// Returns the error for a piece. `why` completes "piece 3", as in "is cut short".
Error damaged_piece(const std::string& path, std::uint64_t index, const std::string& why);

}  // namespace stage
