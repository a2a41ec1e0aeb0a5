#include "support/plain_codec.h"

#include <zstd.h>

#include <algorithm>
#include <array>

namespace stage {
namespace {

using Symbols = std::vector<std::uint8_t>;

struct BrokenRule {};

void require(bool rule) {
  if (!rule) throw BrokenRule();
}

struct Stream {
  Symbols take(std::size_t count) {
    require(count <= bytes.size() - at);
    at += count;
    return {bytes.data() + at - count, bytes.data() + at};
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < width; ++i) value += std::uint64_t{take(1)[0]} << 8 * i;
    return value;
  }

  bool has_ended() const { return at == bytes.size(); }

  Symbols bytes;
  std::size_t at = 0;
};

struct Node {
  unsigned kind = 0;
  Symbols symbols;
  std::vector<Node> children;
};

Node read_tree(Stream& stream, std::size_t depth, std::size_t& nodes) {
  require(depth <= 24 && ++nodes <= 511);
  Node node{static_cast<unsigned>(stream.number(1))};
  require(node.kind <= 4 || node.kind == 8 || node.kind == 255);
  if (node.kind <= 4) node.symbols = stream.take(std::size_t{1} << node.kind);
  while (node.kind == 255 && node.children.size() < 2)
    node.children.push_back(read_tree(stream, depth + 1, nodes));
  return node;
}

Symbols read_symbols(Stream& stream, const Node& node, std::size_t count, FrameTraits& traits) {
  if (count == 0) return {};
  traits.node_kinds.insert(node.kind);
  if (node.kind == 8) return stream.take(count);
  const std::size_t columns = (count + 7) / 8;
  Symbols symbols;
  if (node.kind == 255) {
    const Symbols bitmap = stream.take(columns);
    const auto bit = [&](std::size_t i) { return (bitmap[i / 8] >> i % 8) & 1; };
    std::size_t ones = 0;
    for (std::size_t i = 0; i < count; ++i) ones += bit(i);
    std::array<Stream, 2> sides{
        Stream{read_symbols(stream, node.children[0], count - ones, traits)},
        Stream{read_symbols(stream, node.children[1], ones, traits)}};
    for (std::size_t i = 0; i < count; ++i)
      symbols.push_back(sides[bit(i)].bytes[sides[bit(i)].at++]);
    return symbols;
  }
  const std::size_t width = node.kind;
  const Symbols rows = stream.take(width * columns);
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t column = 0;
    for (std::size_t row = 0; row < width; ++row)
      column += std::uint64_t{rows[row * columns + i % columns]} << 8 * row;
    symbols.push_back(node.symbols[(column >> width * (i / columns)) % node.symbols.size()]);
  }
  return symbols;
}

Symbols read_plane(Stream& frame, std::size_t count, FrameTraits& traits) {
  const auto codec = static_cast<unsigned>(frame.number(1));
  Stream stored{frame.take(frame.number(3))};
  require(codec <= 3 && stored.bytes.size() <= count);
  traits.codecs.insert(codec);
  Symbols plane;
  if (codec == 0) plane = stored.take(count);
  if (codec == 1) plane.assign(count, stored.take(1)[0]);
  if (codec == 2) {
    const Symbols zstd_frame = stored.take(stored.bytes.size());
    plane.resize(count);
    require(ZSTD_decompress(plane.data(), count, zstd_frame.data(), zstd_frame.size()) == count);
  }
  if (codec == 3) {
    std::size_t nodes = 0;
    const Node root = read_tree(stored, 0, nodes);
    while (plane.size() < count) {
      const Symbols run =
          read_symbols(stored, root, std::min<std::size_t>(32768, count - plane.size()), traits);
      plane.insert(plane.end(), run.begin(), run.end());
    }
  }
  require(stored.has_ended());
  return plane;
}

void read_block(Stream& frame, Symbols& piece, FrameTraits& traits) {
  const auto shape = static_cast<unsigned>(frame.number(1));
  const std::size_t count = frame.number(3);
  const std::size_t width = shape % 128;
  require(std::set<unsigned>{1, 2, 4, 8, 130, 132, 136}.contains(shape));
  require(count > 0 && width * count <= 1 << 20);
  traits.shapes.insert(shape);
  std::vector<Symbols> planes;
  while (planes.size() < width) planes.push_back(read_plane(frame, count, traits));
  for (std::size_t i = 0; i < count; ++i) {
    for (const Symbols& plane : planes) piece.push_back(plane[i]);
    if (shape < 128) continue;
    const unsigned rotated = 256U * planes[width - 1][i] + planes[width - 2][i];
    const unsigned top = rotated / 2 + 32768 * (rotated % 2);
    piece[piece.size() - 2] = static_cast<std::uint8_t>(top % 256);
    piece[piece.size() - 1] = static_cast<std::uint8_t>(top / 256);
  }
}

}  // namespace

std::optional<Symbols> open_frame_plainly(const Symbols& frame, std::size_t size,
                                          FrameTraits* traits) {
  try {
    FrameTraits ignored;
    Symbols piece;
    for (Stream stream{frame}; !stream.has_ended();) {
      read_block(stream, piece, traits != nullptr ? *traits : ignored);
      require(piece.size() <= size);
    }
    require(piece.size() == size);
    return piece;
  } catch (const BrokenRule&) {
    return std::nullopt;
  }
}

}  // namespace stage
