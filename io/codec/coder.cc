#include "io/codec/coder.h"

namespace stage {
namespace {

void throw_if_changed(const Digest& of_frame, const Digest& expected) {
  if (of_frame != expected) throw BadFrame{"is not as it was stored"};
}

}  // namespace

Frame Coder::pack(Packing packing, std::span<const std::byte> piece, std::uint64_t offset,
                  const TensorMap& tensors, std::span<std::byte> room) {
  const std::size_t size =
      packing == Packing::kTensor
          ? tensors_.encode(view_of(piece), offset, tensors, room_of(room))
          : zstd_.encode(view_of(piece), room_of(room), {.adds_checksum = true}).value();
  return {static_cast<std::uint32_t>(size), hash(room.first(size))};
}

void Coder::unpack(Packing packing, std::span<const std::byte> frame, const Digest& of_frame,
                   std::span<std::byte> piece, const Digest& of_piece) {
  // A pass of its own for each hash would wait for memory for a fifth of the time. The decoders
  // take any bytes, so the frame's hash can come last.
  Xxh128 stored;
  Xxh128 unpacked;
  const auto add = [&](ByteView of_stored, ByteView of_unpacked) {
    stored.add(std::as_bytes(of_stored));
    unpacked.add(std::as_bytes(of_unpacked));
  };
  try {
    if (packing == Packing::kTensor) {
      tensors_.decode(view_of(frame), room_of(piece), add);
    } else {
      zstd_.decode(view_of(frame), room_of(piece));
      add(view_of(frame), view_of(piece));
    }
  } catch (const BadFrame&) {
    throw_if_changed(hash(frame), of_frame);
    throw;
  }
  throw_if_changed(stored.digest(), of_frame);
  if (unpacked.digest() != of_piece) throw BadFrame{"does not unpack to the bytes that it had"};
}

}  // namespace stage
