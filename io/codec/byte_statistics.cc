#include "io/codec/byte_statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace stage {
namespace {

constexpr std::size_t kStretchBytes = 32;
constexpr double kNoiseBits = 7.75;

constexpr std::size_t kPlaces = 8;
constexpr std::size_t kGuessBytes = 4096;
constexpr std::size_t kFewestBytesToGuess = 512;
constexpr double kAlikeBits = 1.0;

// Calls `visit` with the start of each stretch. The stretches are aligned to their length, and
// unevenly spaced, so that they do not all fall in the same columns of a matrix.
template <typename Visit>
void for_each_stretch(ByteView bytes, std::size_t wanted, const Visit& visit) {
  const std::size_t all = bytes.size() / kStretchBytes;
  const std::size_t step = std::max<std::size_t>(bytes.size() / wanted, 1);
  for (std::size_t first = 0; first + step <= all; first += step) {
    const std::size_t jitter = (first * 0x9E3779B1 & 0xFFFFFFFF) * step >> 32;
    visit(&bytes[(first + jitter) * kStretchBytes]);
  }
}

// Returns the entropy of a byte, estimated from how often two bytes are equal. This is never more
// than Shannon's entropy, and a small sample does not make it look lower than it is.
template <typename Counts>
double collision_bits(const Counts& counts) {
  std::uint32_t size = 0;
  std::uint32_t squares = 0;
  for (const std::uint32_t count : counts) {
    size += count;
    squares += count * count;
  }
  return std::log2((static_cast<double>(size) * (size - 1) + 1) / (squares - size + 1));
}

}  // namespace

ByteSample::ByteSample(ByteView bytes, std::size_t wanted) {
  // With one table, an increment would wait for the previous one whenever a byte repeats.
  std::array<std::array<std::uint32_t, 256>, 4> tables{};
  for_each_stretch(bytes, wanted, [&](const std::uint8_t* stretch) {
#pragma GCC unroll 32
    for (std::size_t i = 0; i < kStretchBytes; ++i) ++tables[i % tables.size()][stretch[i]];
    ++stretches;
    if (stretch[0] == stretch[kStretchBytes - 1] &&
        std::memcmp(stretch, stretch + 1, kStretchBytes - 1) == 0)
      ++runs;
  });
  for (const auto& table : tables) {
    for (std::size_t symbol = 0; symbol < counts.size(); ++symbol) counts[symbol] += table[symbol];
  }
  size = stretches * kStretchBytes;
}

bool ByteSample::is_noise() const { return collision_bits(counts) > kNoiseBits; }

ElementGuess guess_element(ByteView bytes) {
  if (bytes.size() < kFewestBytesToGuess) return {};
  std::array<std::array<std::uint16_t, 256>, kPlaces> counts{};
  for_each_stretch(bytes, kGuessBytes, [&](const std::uint8_t* stretch) {
    // Rows of zeros would make all places look alike.
    if (std::memcmp(stretch, stretch + 1, kStretchBytes - 1) == 0) return;
    for (std::size_t i = 0; i < kStretchBytes; ++i) ++counts[i % kPlaces][stretch[i]];
  });
  std::array<double, kPlaces> bits{};
  std::ranges::transform(counts, bits.begin(), collision_bits<std::array<std::uint16_t, 256>>);

  const auto repeats_after = [&](std::size_t width) {
    return std::equal(bits.begin() + static_cast<std::ptrdiff_t>(width), bits.end(), bits.begin(),
                      [](double a, double b) { return std::abs(a - b) < kAlikeBits; });
  };
  std::size_t width = 1;
  while (!repeats_after(width)) width *= 2;
  if (width == 1) return {};

  // A float's last byte, with most of the exponent, varies much less than the one before it.
  const auto before = [&](std::size_t place) { return bits[(place + width - 1) % width]; };
  std::size_t top = 0;
  for (std::size_t place = 1; place < width; ++place) {
    if (before(place) - bits[place] > before(top) - bits[top]) top = place;
  }
  const bool is_float = bits[top] > 0.01 && before(top) > 6;
  return {{static_cast<std::uint8_t>(width), is_float}, is_float ? (top + 1) % width : 0};
}

}  // namespace stage
