#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/codec/byte_statistics.h"
#include "io/codec/cursor.h"

namespace stage {

// A Huffman code for bytes. Up to 16 symbols whose codes are equally long share one leaf.
class CodeTree {
 public:
  static constexpr std::size_t kMaxDepth = 24;
  static constexpr std::size_t kMaxNodes = 511;
  static constexpr std::size_t kMaxStoredBytes = kMaxNodes + 256;

  // A node's kind is one of these two, or else 0 to 4 for a leaf with that many bits per symbol.
  static constexpr std::uint8_t kLiteral = 8;  // A leaf whose symbols are stored as whole bytes.
  static constexpr std::uint8_t kFork = 255;

  struct Node {
    std::uint8_t kind = kFork;
    std::array<std::uint8_t, 16> symbols{};
    std::uint16_t right = 0;      // The index of a fork's right child. Its left child is next.
    std::uint8_t first_rank = 0;  // A rank numbers the symbols from the leftmost leaf on.
  };

  // Builds the best code for a sample. Symbols that the sample lacks share a literal leaf and its
  // rank.
  explicit CodeTree(const ByteSample& sample);
  // Reads a tree that store() wrote. Throws BadFrame.
  explicit CodeTree(Cursor& stored);

  // Writes the tree at `at`, and returns the end of what it wrote.
  std::uint8_t* store(std::uint8_t* at) const;

  const Node& operator[](std::size_t index) const { return nodes_[index]; }  // 0 is the root.

  // These three require that the tree was built from a sample.
  const std::array<std::uint8_t, 256>& ranks() const { return ranks_; }
  std::uint8_t literal_rank() const { return literal_rank_; }
  double bits_per_symbol() const { return bits_per_symbol_; }

 private:
  struct Leaf {
    std::size_t depth = 0;
    Node node;
  };

  void grow(std::vector<Leaf>& leaves, std::size_t depth, std::size_t& rank);
  void read(Cursor& stored, std::size_t depth);

  std::vector<Node> nodes_;  // Each node comes before its children.
  std::array<std::uint8_t, 256> ranks_{};
  std::uint8_t literal_rank_ = 0;
  double bits_per_symbol_ = 0;
};

}  // namespace stage
