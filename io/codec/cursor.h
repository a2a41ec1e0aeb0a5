#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace stage {

using ByteView = std::span<const std::uint8_t>;
using ByteBuffer = std::span<std::uint8_t>;

// Thrown when packed bytes break the format's rules. The caller that knows the file and the piece
// turns it into an Error.
struct BadFrame {
  const char* why;  // It completes a sentence that begins with "piece 3".
};

// Takes fields from the front of packed bytes. Throws BadFrame when they run out.
class Cursor {
 public:
  explicit Cursor(ByteView bytes) : rest_(bytes) {}

  bool is_at_end() const { return rest_.empty(); }
  ByteView rest() const { return rest_; }

  ByteView take(std::size_t count) {
    if (count > rest_.size()) throw BadFrame{"ends too early"};
    const ByteView taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  // Takes a little-endian number of `width` bytes.
  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    const ByteView bytes = take(width);
    for (std::size_t i = 0; i < width; ++i) value |= std::uint64_t{bytes[i]} << (8 * i);
    return value;
  }

 private:
  ByteView rest_;
};

// Writes a number for Cursor::number() to read. Returns where the next field goes.
inline std::uint8_t* put_number(std::uint8_t* at, std::uint64_t value, std::size_t width) {
  for (std::size_t i = 0; i < width; ++i) *at++ = static_cast<std::uint8_t>(value >> (8 * i));
  return at;
}

inline ByteView view_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

inline ByteBuffer buffer_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace stage
