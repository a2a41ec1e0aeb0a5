#include "io/codec/tensor_coder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "io/codec/byte_statistics.h"

namespace stage {
namespace {

// Larger blocks share one code among more symbols; smaller ones follow the data more closely.
constexpr std::size_t kBlockBytes = 512 << 10;
constexpr std::size_t kGuessedBlockBytes = 256 << 10;
// A smaller tensor is coded with its neighbours. This bounds the bytes that headers take.
constexpr std::size_t kSmallestTensorBytes = 8 << 10;

// The header of a block, and of a plane, is one byte and then a number of three bytes.
constexpr std::size_t kHeaderBytes = 4;
constexpr std::uint8_t kFloatFlag = 0x80;

std::uint8_t* put_header(std::uint8_t* at, std::size_t kind, std::size_t number) {
  return put_number(at, kind | number << 8, kHeaderBytes);
}

// Returns the size of the next block. That is `usual`, except that the last may be half as large
// again.
std::size_t next_block(std::size_t left, std::size_t usual) {
  return left < usual + usual / 2 ? left : usual;
}

}  // namespace

std::size_t TensorCoder::encode(ByteView bytes, std::uint64_t offset, const TensorMap& tensors,
                                ByteBuffer frame) {
  std::uint8_t* out = frame.data();
  std::size_t done = 0;
  auto tensor = std::ranges::partition_point(
      tensors, [&](const TensorSpan& one) { return one.offset + one.size <= offset; });
  for (; tensor != tensors.end() && tensor->offset < offset + bytes.size(); ++tensor) {
    const std::size_t begin = std::max(tensor->offset, offset + done) - offset;
    const std::size_t end = std::min(tensor->offset + tensor->size - offset, bytes.size());
    if (end < begin + kSmallestTensorBytes) continue;
    out = encode_unknown(bytes.subspan(done, begin - done), out);
    const ByteView part = bytes.subspan(begin, end - begin);
    const std::size_t width = tensor->element.width;
    out = width == 0
              ? encode_unknown(part, out)
              : encode_array(part, (tensor->offset - offset - begin) % width, tensor->element, out);
    done = end;
  }
  return encode_unknown(bytes.subspan(done), out) - frame.data();
}

// The first whole number is at `start`, since a piece may begin and end inside a number.
std::uint8_t* TensorCoder::encode_array(ByteView bytes, std::size_t start, Element element,
                                        std::uint8_t* out) {
  const std::size_t end = bytes.size() - (bytes.size() - start) % element.width;
  out = encode_block(bytes.first(start), {}, out);
  for (std::size_t at = start, size = 0; at < end; at += size) {
    size = next_block(end - at, kBlockBytes);
    out = encode_block(bytes.subspan(at, size), element, out);
  }
  return encode_block(bytes.subspan(end), {}, out);
}

std::uint8_t* TensorCoder::encode_unknown(ByteView bytes, std::uint8_t* out) {
  while (!bytes.empty()) {
    std::size_t size = next_block(bytes.size(), kGuessedBlockBytes);
    const auto [element, start] = guess_element(bytes.first(size));
    if (element.width == 0) {
      out = encode_block(bytes.first(size), {}, out);
    } else {
      if (size < bytes.size()) size += start;  // The next block then begins with a whole number.
      out = encode_array(bytes.first(size), start, element, out);
    }
    bytes = bytes.subspan(size);
  }
  return out;
}

// The planes are first written where they would lie if all were stored raw. The low planes mostly
// stay raw, and then need not be moved again.
std::uint8_t* TensorCoder::encode_block(ByteView bytes, Element element, std::uint8_t* out) {
  if (bytes.empty()) return out;
  const std::size_t width = std::max<std::size_t>(element.width, 1);
  const std::size_t count = bytes.size() / width;
  out = put_header(out, width | (element.is_float && width > 1 ? kFloatFlag : 0), count);
  std::array<std::uint8_t*, kMaxPlanes> planes{};
  for (std::size_t i = 0; i < width; ++i) planes[i] = out + (i + 1) * kHeaderBytes + i * count;
  if (width > 1) kernels()->split_planes(bytes.data(), count, element, planes);

  for (std::size_t i = 0; i < width; ++i) {
    const StoredPlane stored =
        planes_.encode(width > 1 ? ByteView(planes[i], count) : bytes, element.width == 0);
    out = put_header(out, static_cast<std::size_t>(stored.codec), stored.bytes.size());
    if (out != stored.bytes.data()) std::memmove(out, stored.bytes.data(), stored.bytes.size());
    out += stored.bytes.size();
  }
  return out;
}

void TensorCoder::decode(ByteView frame, ByteBuffer bytes, const Observer& observe) {
  for (Cursor cursor(frame); !cursor.is_at_end();) {
    const ByteView stored = cursor.rest();
    const std::size_t size = decode_block(cursor, bytes);
    if (observe) observe(stored.first(stored.size() - cursor.rest().size()), bytes.first(size));
    bytes = bytes.subspan(size);
  }
  if (!bytes.empty()) throw BadFrame{"unpacks to too little"};
}

std::size_t TensorCoder::decode_block(Cursor& cursor, ByteBuffer room) {
  const auto shape = static_cast<std::uint8_t>(cursor.number(1));
  const Element element{static_cast<std::uint8_t>(shape & ~kFloatFlag), shape >= kFloatFlag};
  const std::size_t width = element.width;
  const std::size_t count = cursor.number(3);
  if (!std::has_single_bit(width) || width > kMaxPlanes || (element.is_float && width == 1) ||
      count == 0)
    throw BadFrame{"has a block of an unknown shape"};
  if (width * count > std::min(room.size(), PlaneCoder::kMaxBytes))
    throw BadFrame{"unpacks to too much"};

  std::array<const std::uint8_t*, kMaxPlanes> planes{};
  std::uint8_t* free = decoded_.data();
  for (std::size_t i = 0; i < width; ++i) {
    const auto codec = static_cast<Codec>(cursor.number(1));
    planes[i] = planes_.decode({codec, cursor.take(cursor.number(3))}, {free, count});
    if (planes[i] == free) free += Workspace::stride(count);
  }
  if (width == 1) {
    std::memcpy(room.data(), planes[0], count);
  } else {
    kernels()->join_planes(planes, count, element, room.data());
  }
  return width * count;
}

}  // namespace stage
