#include "io/codec/code_tree.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kUnseen = 256;  // Stands for all the symbols that a sample lacks.

struct Symbol {
  std::size_t value = 0;
  std::size_t weight = 0;
  std::size_t length = 0;
};

// Returns the sample's symbols, with the rarest first.
std::vector<Symbol> symbols_of(const ByteSample& sample) {
  std::vector<Symbol> symbols;
  for (std::size_t value = 0; value < sample.counts.size(); ++value) {
    if (sample.counts[value] > 0) symbols.push_back({value, sample.counts[value]});
  }
  if (symbols.size() < sample.counts.size()) {
    // All the unseen symbols together are about as likely as those that were seen once.
    symbols.push_back({kUnseen, std::max<std::size_t>(std::ranges::count(sample.counts, 1), 1)});
  }
  std::ranges::sort(symbols, {}, [](const Symbol& one) { return one.weight << 9 | one.value; });
  return symbols;
}

// Gives each symbol its code's length by Huffman's method, with one queue of symbols and one of the
// subtrees made so far. The `symbols` have the rarest first, so the longest code comes first.
void assign_lengths(std::vector<Symbol>& symbols) {
  const std::size_t count = symbols.size();
  std::vector<std::size_t> weights(2 * count - 1);
  std::vector<std::size_t> parents(weights.size());
  std::ranges::transform(symbols, weights.begin(), &Symbol::weight);
  for (std::size_t symbol = 0, tree = count, made = count; made < weights.size(); ++made) {
    for (int child = 0; child < 2; ++child) {
      const bool takes_symbol =
          symbol < count && (tree == made || weights[symbol] <= weights[tree]);
      const std::size_t lightest = takes_symbol ? symbol++ : tree++;
      weights[made] += weights[lightest];
      parents[lightest] = made;
    }
  }
  std::vector<std::size_t> depths(weights.size());
  for (std::size_t node = weights.size() - 1; node-- > 0;) depths[node] = depths[parents[node]] + 1;
  for (std::size_t i = 0; i < count; ++i) symbols[i].length = depths[i];
}

}  // namespace

CodeTree::CodeTree(const ByteSample& sample) {
  std::vector<Symbol> symbols = symbols_of(sample);
  assign_lengths(symbols);
  STAGE_CHECK(symbols.front().length <= kMaxDepth);  // A deeper tree takes 196,418 samples.
  for (const Symbol& symbol : symbols) {
    const std::size_t bits = symbol.length + (symbol.value == kUnseen ? 8 : 0);
    bits_per_symbol_ += static_cast<double>(bits * symbol.weight);
  }
  bits_per_symbol_ /= static_cast<double>(std::max<std::size_t>(sample.size, 1));

  std::vector<Leaf> leaves;
  if (const auto unseen = std::ranges::find(symbols, kUnseen, &Symbol::value);
      unseen != symbols.end()) {
    leaves.push_back({unseen->length, {.kind = kLiteral}});
    symbols.erase(unseen);
  }
  while (!symbols.empty()) {
    const std::size_t length = symbols.back().length;
    std::size_t alike = 1;
    while (alike < std::min<std::size_t>(symbols.size(), 16) &&
           symbols[symbols.size() - 1 - alike].length == length)
      ++alike;
    const auto bits = static_cast<std::uint8_t>(std::bit_width(alike) - 1);
    Leaf& leaf = leaves.emplace_back(Leaf{length - bits, {.kind = bits}});
    for (std::size_t i = 0; i < std::size_t{1} << bits; ++i, symbols.pop_back())
      leaf.node.symbols[i] = static_cast<std::uint8_t>(symbols.back().value);
  }
  std::ranges::sort(leaves, std::greater(), [](const Leaf& leaf) {
    return std::tuple(leaf.depth, leaf.node.kind, leaf.node.symbols[0]);
  });
  std::size_t rank = 0;
  grow(leaves, 0, rank);
  for (std::size_t value = 0; value < ranks_.size(); ++value) {
    if (sample.counts[value] == 0) ranks_[value] = literal_rank_;
  }
}

// Adds the subtree at `depth`. It takes its leaves from the back of `leaves`, where the shallowest
// are.
void CodeTree::grow(std::vector<Leaf>& leaves, std::size_t depth, std::size_t& rank) {
  const std::size_t index = nodes_.size();
  const bool is_leaf = leaves.back().depth == depth;
  Node& node = nodes_.emplace_back(is_leaf ? leaves.back().node : Node());
  node.first_rank = static_cast<std::uint8_t>(rank);
  if (!is_leaf) {
    grow(leaves, depth + 1, rank);
    nodes_[index].right = static_cast<std::uint16_t>(nodes_.size());
    return grow(leaves, depth + 1, rank);
  }
  leaves.pop_back();
  if (node.kind == kLiteral) {
    literal_rank_ = static_cast<std::uint8_t>(rank++);
    return;
  }
  for (std::size_t i = 0; i < std::size_t{1} << node.kind; ++i)
    ranks_[node.symbols[i]] = static_cast<std::uint8_t>(rank++);
}

CodeTree::CodeTree(Cursor& stored) { read(stored, 0); }

void CodeTree::read(Cursor& stored, std::size_t depth) {
  if (depth > kMaxDepth || nodes_.size() == kMaxNodes) throw BadFrame{"has too large a code"};
  const std::size_t index = nodes_.size();
  Node& node = nodes_.emplace_back(Node{.kind = stored.take(1)[0]});
  if (node.kind == kFork) {
    read(stored, depth + 1);
    nodes_[index].right = static_cast<std::uint16_t>(nodes_.size());
    read(stored, depth + 1);
  } else if (node.kind <= 4) {
    std::ranges::copy(stored.take(std::size_t{1} << node.kind), node.symbols.begin());
  } else if (node.kind != kLiteral) {
    throw BadFrame{"has a code with an unknown node"};
  }
}

std::uint8_t* CodeTree::store(std::uint8_t* at) const {
  for (const Node& node : nodes_) {
    *at++ = node.kind;
    if (node.kind <= 4) at = std::copy_n(node.symbols.begin(), 1 << node.kind, at);
  }
  return at;
}

}  // namespace stage
