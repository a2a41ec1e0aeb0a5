#include "io/codec/huffman.h"

#include <algorithm>
#include <cstring>

#include "io/codec/kernels.h"

namespace stage {
namespace {

// The most that one node stores. Its rows are padded with up to seven symbols.
constexpr std::size_t kMaxNodeBytes = HuffmanCoder::kRunSymbols + 8;

constexpr std::size_t bytes_for(std::size_t bits) { return (bits + 7) / 8; }

// Returns where the next array may start, after an `array` of `count` bytes.
std::uint8_t* after(std::uint8_t* array, std::size_t count) {
  return array + Workspace::stride(count);
}

// Stores one run of symbols, by going down the tree.
struct RunEncoder {
  // Stores the `count` symbols that reach the node `index`. It overwrites `ranks` and the memory
  // from `free` on, and stops early once `out` has reached `limit`.
  void encode(std::size_t index, std::uint8_t* ranks, std::size_t count, std::uint8_t* free) {
    const CodeTree::Node& node = tree[index];
    if (count == 0 || node.kind == 0 || out >= limit) return;
    if (node.kind == CodeTree::kLiteral) return store_literals(count);
    const std::size_t columns = bytes_for(count);
    if (node.kind != CodeTree::kFork) {
      std::fill(ranks + count, ranks + 8 * columns, node.first_rank);
      kernels()->pack_rows(ranks, columns, node.first_rank, node.kind, out);
      out += node.kind * columns;
      return;
    }
    kernels()->mark_at_least(ranks, count, tree[node.right].first_rank, out);
    const std::size_t ones = kernels()->count_ones(out, count);
    if (tree[index + 1].kind != 0 || tree[node.right].kind != 0)
      kernels()->partition(ranks, count, out, free);
    out += columns;
    encode(index + 1, ranks, count - ones, after(free, ones));
    encode(node.right, free, ones, after(free, ones));
  }

  // Stores the symbols of the literal leaf. They share one rank, so it looks them up in the run.
  void store_literals(std::size_t count) {
    const std::uint8_t* at = all_ranks;
    for (; count > 0; --count, ++at) {
      at = static_cast<const std::uint8_t*>(
          std::memchr(at, tree.literal_rank(), run.size() - (at - all_ranks)));
      *out++ = run[at - all_ranks];
    }
  }

  const CodeTree& tree;
  ByteView run;
  const std::uint8_t* all_ranks;
  std::uint8_t*& out;
  const std::uint8_t* limit;
};

// Reads one run of symbols back.
struct RunDecoder {
  // Writes the `count` symbols of the node `index` to `out`. It overwrites memory from `free` on.
  void decode(std::size_t index, std::uint8_t* out, std::size_t count, std::uint8_t* free) {
    const CodeTree::Node& node = tree[index];
    const std::size_t columns = bytes_for(count);
    if (count == 0) return;
    if (node.kind == 0) {
      std::memset(out, node.symbols[0], count);
    } else if (node.kind == CodeTree::kLiteral) {
      std::memcpy(out, stored.take(count).data(), count);
    } else if (node.kind != CodeTree::kFork) {
      kernels()->unpack_rows(stored.take(node.kind * columns).data(), columns, node.kind,
                             node.symbols.data(), out);
    } else {
      const std::uint8_t* bits = stored.take(columns).data();
      const std::size_t ones = kernels()->count_ones(bits, count);
      std::uint8_t* right = after(free, count - ones);
      decode(index + 1, free, count - ones, right);
      decode(node.right, right, ones, after(right, ones));
      kernels()->merge(free, right, bits, count, out);
    }
  }

  const CodeTree& tree;
  Cursor& stored;
};

}  // namespace

HuffmanCoder::HuffmanCoder(std::size_t max_bytes)
    : stored_(max_bytes + CodeTree::kMaxStoredBytes + kMaxNodeBytes),
      stack_((CodeTree::kMaxDepth + 2) * (kRunSymbols + 4 * kOverrunBytes)) {}

std::optional<ByteView> HuffmanCoder::encode(ByteView symbols, const CodeTree& tree,
                                             std::size_t limit) {
  std::uint8_t* const all_ranks = stack_.data();
  std::uint8_t* const ranks = after(all_ranks, kRunSymbols);
  std::uint8_t* out = tree.store(stored_.data());
  for (std::size_t at = 0; at < symbols.size(); at += kRunSymbols) {
    const ByteView run = symbols.subspan(at, std::min(kRunSymbols, symbols.size() - at));
    kernels()->translate(run.data(), run.size(), tree.ranks(), tree.literal_rank(), all_ranks);
    std::memcpy(ranks, all_ranks, run.size());
    RunEncoder{tree, run, all_ranks, out, stored_.data() + limit}.encode(0, ranks, run.size(),
                                                                         after(ranks, run.size()));
    if (out >= stored_.data() + limit) return std::nullopt;
  }
  return ByteView(stored_.data(), out);
}

void HuffmanCoder::decode(ByteView stored, ByteBuffer symbols) {
  // The kernels read past the end of their input, so they get a copy with room after it.
  std::memcpy(stored_.data(), stored.data(), stored.size());
  Cursor cursor({stored_.data(), stored.size()});
  const CodeTree tree(cursor);
  for (std::size_t at = 0; at < symbols.size(); at += kRunSymbols) {
    RunDecoder{tree, cursor}.decode(0, &symbols[at], std::min(kRunSymbols, symbols.size() - at),
                                    stack_.data());
  }
  if (!cursor.is_at_end()) throw BadFrame{"has a plane that is too long"};
}

}  // namespace stage
