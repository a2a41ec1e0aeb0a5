#include "io/codec/coder.h"

namespace stage {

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
  if (hash(frame) != of_frame) throw BadFrame{"is not as it was stored"};
  if (packing == Packing::kTensor) {
    tensors_.decode(view_of(frame), room_of(piece));
  } else {
    zstd_.decode(view_of(frame), room_of(piece));
  }
  if (hash(piece) != of_piece) throw BadFrame{"does not unpack to the bytes that it had"};
}

}  // namespace stage
