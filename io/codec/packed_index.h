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

// What a packed file begins with: the length and the hashes of each piece's frame.
class PackedIndex {
 public:
  struct Head {
    Packing packing = Packing::kPlain;
    std::uint64_t original_size = 0;

    bool operator==(const Head&) const = default;
  };

  struct Row {
    std::uint64_t offset = 0;  // Of the frame.
    Frame frame;
    Digest original;
  };

  explicit PackedIndex(Head head);  // With no rows yet.

  // Nothing if the file is not packed. Throws Failure::kUsage for a later format, and
  // Failure::kDamaged for what is left of a packed file, which its name may give away.
  static std::optional<Head> read_head(const File& file, bool is_named_as_packed);
  // Throws Failure::kDamaged unless the file has a sound index for `expected`, and nothing after
  // its last frame. Frames that it lacks show when they are read.
  static PackedIndex read(const File& file, Head expected);

  const Head& head() const { return head_; }
  const std::vector<Row>& rows() const { return rows_; }
  std::uint64_t end() const { return end_; }  // Of the last frame so far.

  void add(const Frame& frame, const Digest& original);
  std::string encode() const;  // Requires: each piece has its row.

 private:
  Head head_;
  std::vector<Row> rows_;
  std::uint64_t end_;
};

// As in (path, 3, "is cut short").
Error damaged_piece(const std::string& path, std::uint64_t index, const std::string& why);

}  // namespace stage
