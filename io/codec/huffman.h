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
  // So many symbols go through the tree together, and stay in the cache meanwhile.
  static constexpr std::size_t kRunSymbols = 32 << 10;

  // Both sides of a call have at most `max_bytes`.
  explicit HuffmanCoder(std::size_t max_bytes);

  // Nothing if it would take `limit` bytes or more. Valid until the next call.
  std::optional<ByteView> encode(ByteView symbols, const CodeTree& tree, std::size_t limit);

  // Throws BadFrame. May overrun `symbols`.
  void decode(ByteView stored, ByteRoom symbols);

 private:
  Workspace stored_;
  Workspace stack_;  // The symbols of the nodes on the way from the root.
};

}  // namespace stage
