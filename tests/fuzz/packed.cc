// Packed files: their frames and their index.

#include <algorithm>
#include <array>

#include "fuzz/phantom_site.h"
#include "fuzz/target.h"
#include "io/codec/coder.h"
#include "io/codec/packed_index.h"
#include "io/fs/bulk_file.h"
#include "support/containers.h"
#include "support/plain_codec.h"

namespace stage::fuzz {
namespace {

using Data = std::vector<std::uint8_t>;

constexpr std::size_t kSizeBytes = 2;
constexpr std::size_t kRepeatedBytes = 9000;  // A smaller tensor is not coded by its type.

TensorCoder& coder() {
  static TensorCoder one;
  return one;
}

std::string frame_of(const std::string& piece, Element element) {
  const Data bytes(piece.begin(), piece.end());
  Data frame(TensorCoder::frame_limit(bytes.size()));
  frame.resize(coder().encode(bytes, 0, {{0, bytes.size(), element}}, frame));
  return {frame.begin(), frame.end()};
}

std::optional<Data> opened(const Data& frame, std::size_t size) {
  Data piece(size);
  try {
    coder().decode(frame, piece);
  } catch (const BadFrame&) {
    return std::nullopt;
  }
  return piece;
}

// The size of the piece, and then its frame.
bool frame(const std::string& input) {
  if (input.size() < kSizeBytes) return false;
  const Data all(input.begin(), input.end());
  const std::size_t size = Cursor(all).number(kSizeBytes);
  const Data stored(all.begin() + kSizeBytes, all.end());
  const std::optional<Data> piece = opened(stored, size);
  require(piece == open_frame_plainly(stored, size), "a frame opens as the manual says");
  return piece.has_value();
}

// The type of the numbers, and then bytes that are repeated to make a piece.
bool packing(const std::string& input) {
  constexpr std::array<Element, 8> kElements{
      {{0, false}, {1, false}, {1, true}, {2, true}, {4, false}, {4, true}, {8, false}, {8, true}}};
  if (input.size() < 2) return false;
  const auto choice = static_cast<unsigned char>(input.front());
  std::string piece = input.substr(1);
  while (choice < 128 && piece.size() < kRepeatedBytes) piece += piece;
  const std::string stored = frame_of(piece, kElements[choice % kElements.size()]);
  const std::optional<Data> back = opened({stored.begin(), stored.end()}, piece.size());
  require(back == Data(piece.begin(), piece.end()), "a piece comes back as it was");
  return true;
}

bool check_index(const std::string& bytes) {
  PhantomSite site(bytes);
  const File file = site.file();
  const auto head =
      unless_refused(Failure::kDamaged, [&] { return PackedIndex::read_head(file, true); });
  if (!head || !*head) return false;
  const PackedIndex index = PackedIndex::read(file, **head);
  const std::string again = index.encode();
  require(index.end() >= bytes.size(), "nothing follows the last frame");
  // Bytes 4 to 7 are for zstd alone, and the hash covers them.
  require(bytes.substr(8, again.size() - 24) == again.substr(8, again.size() - 24),
          "an index is written as it was read");
  return true;
}

bool index(const std::string& input) {
  const std::string body = input.substr(0, input.size() - std::min<std::size_t>(input.size(), 16));
  const Digest sum = hash(body);
  check_index(body + little_endian_bytes(sum.low, 8) + little_endian_bytes(sum.high, 8));
  return check_index(input);
}

std::string index_of(Packing form, std::uint64_t size) {
  PackedIndex built({form, size});
  for (std::uint64_t piece = 0; piece < piece_count(size); ++piece)
    built.add({100, hash("a")}, hash("b"));
  return built.encode();
}

// Each byte is about `share` times as likely as the one below it, as with the exponents of weights.
std::string skewed(std::size_t size, double share) {
  std::mt19937_64 random(size);
  std::geometric_distribution<unsigned> draw(1 - share);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(draw(random));
  return bytes;
}

std::string noise(std::size_t size) { return skewed(size, 0.9999); }

}  // namespace

std::vector<Target> packed_targets() {
  std::string pairs;
  for (const char byte : skewed(4100, 0.3)) pairs += {'\0', byte};
  std::vector<std::string> frames;
  for (const std::string& piece :
       {noise(40), std::string(300, 'a'), skewed(700, 0.95), skewed(700, 0.8), skewed(300, 0.5),
        noise(30) + std::string(500, 'a'), pairs}) {
    frames.push_back(little_endian_bytes(piece.size(), kSizeBytes) + frame_of(piece, {2, true}));
  }
  return {
      {"frame", frame, frames},
      {"packing", packing, {'\3' + skewed(500, 0.9), '\x80' + skewed(2000, 0.6), '\5' + noise(64)}},
      {"packed_index",
       index,
       {index_of(Packing::kTensor, 0), index_of(Packing::kTensor, 200),
        index_of(Packing::kZstd, kPieceBytes + 200)}}};
}

}  // namespace stage::fuzz
