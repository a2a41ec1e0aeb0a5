#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/codec/cursor.h"
#include "io/codec/sample.h"

namespace stage {

// A Huffman code for bytes. Up to 16 symbols whose codes are equally long share one leaf.
class CodeTree {
 public:
  static constexpr std::size_t kMaxDepth = 24;
  static constexpr std::size_t kMaxNodes = 511;
  static constexpr std::size_t kMaxStoredBytes = kMaxNodes + 256;

  // A node's kind is one of these, or else a leaf's number of bits: 0 to 4.
  static constexpr std::uint8_t kLiteral = 8;  // A leaf that spells its symbols out.
  static constexpr std::uint8_t kFork = 255;

  struct Node {
    std::uint8_t kind = kFork;
    std::array<std::uint8_t, 16> symbols{};
    std::uint16_t right = 0;      // Of a fork. Its left child follows it.
    std::uint8_t first_rank = 0;  // Ranks count through the leaves' symbols from the left.
  };

  // The best for the sample. Symbols that it lacks go to a literal leaf, which has one rank.
  explicit CodeTree(const Sample& sample);
  // Throws BadFrame.
  explicit CodeTree(Cursor& stored);

  // Returns where its bytes end.
  std::uint8_t* store(std::uint8_t* at) const;

  const Node& operator[](std::size_t index) const { return nodes_[index]; }  // 0 is the root.

  // The rest requires that it was made from a sample.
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

  std::vector<Node> nodes_;  // Each before its children.
  std::array<std::uint8_t, 256> ranks_{};
  std::uint8_t literal_rank_ = 0;
  double bits_per_symbol_ = 0;
};

}  // namespace stage
