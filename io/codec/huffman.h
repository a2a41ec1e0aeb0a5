#pragma once

#include <cstddef>
#include <optional>

#include "io/codec/code_tree.h"
#include "io/codec/cursor.h"
#include "io/codec/workspace.h"

namespace stage {

// Stores symbols as a bitmap for each fork of their code's tree, not as one stream of bits. Coding
// is then a partition at each fork and decoding a merge, which vectors do 16 symbols at a time.
class HuffmanCoder {
 public:
  // This many symbols go through the tree together, which is few enough to stay in the CPU cache.
  static constexpr std::size_t kRunSymbols = 32 << 10;

  // Neither the input nor the output of any call may be longer than `max_bytes`.
  explicit HuffmanCoder(std::size_t max_bytes);

  // Returns the coded bytes, which are valid until the next call; or nothing if there would be
  // `limit` or more of them.
  std::optional<ByteView> encode(ByteView symbols, const CodeTree& tree, std::size_t limit);

  // Fills `symbols`, and may overrun them as the kernels do. Throws BadFrame.
  void decode(ByteView stored, ByteBuffer symbols);

 private:
  Workspace stored_;
  Workspace stack_;  // Holds the symbols of each node from the root to the current one.
};

}  // namespace stage
