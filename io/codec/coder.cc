#include "io/codec/coder.h"

namespace stage {
namespace {

void throw_if_changed(const Digest& actual, const Digest& expected) {
  if (actual != expected) throw BadFrame{"is not as it was stored"};
}

}  // namespace

Frame Coder::pack(Packing packing, std::span<const std::byte> piece, std::uint64_t offset,
                  const TensorMap& tensors, std::span<std::byte> room) {
  const std::size_t size =
      packing == Packing::kTensor
          ? tensors_.encode(view_of(piece), offset, tensors, buffer_of(room))
          : zstd_.encode(view_of(piece), buffer_of(room), {.adds_checksum = true}).value();
  return {static_cast<std::uint32_t>(size), hash(room.first(size))};
}

void Coder::unpack(Packing packing, std::span<const std::byte> frame, const Digest& frame_digest,
                   std::span<std::byte> piece, const Digest& piece_digest) {
  // Each block is hashed while it is in the CPU cache, since a separate pass would take a fifth of
  // the time. The decoders are safe on any bytes, so the frame's hash can be checked last.
  Xxh128 stored;
  Xxh128 unpacked;
  const auto add = [&](ByteView stored_block, ByteView unpacked_block) {
    stored.add(std::as_bytes(stored_block));
    unpacked.add(std::as_bytes(unpacked_block));
  };
  try {
    if (packing == Packing::kTensor) {
      tensors_.decode(view_of(frame), buffer_of(piece), add);
    } else {
      zstd_.decode(view_of(frame), buffer_of(piece));
      add(view_of(frame), view_of(piece));
    }
  } catch (const BadFrame&) {
    throw_if_changed(hash(frame), frame_digest);
    throw;
  }
  throw_if_changed(stored.digest(), frame_digest);
  if (unpacked.digest() != piece_digest) throw BadFrame{"does not unpack to the bytes that it had"};
}

}  // namespace stage
