#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "io/base/hash.h"
#include "io/codec/frame.h"
#include "io/codec/packing.h"
#include "io/codec/tensor_coder.h"
#include "io/codec/zstd_coder.h"

namespace stage {

// Packs a piece into a frame and unpacks it again, in either format, and checks the hashes of both.
// It keeps a few MiB of memory between calls. It is not thread-safe.
class Coder {
 public:
  static constexpr std::size_t frame_limit(std::size_t bytes) {
    return TensorCoder::frame_limit(bytes);
  }

  // Packs the `piece` that lies at `offset` in a file with `tensors`, and writes the frame to
  // `room`. Requires: `packing` is not kPlain, and `room` has frame_limit() bytes.
  Frame pack(Packing packing, std::span<const std::byte> piece, std::uint64_t offset,
             const TensorMap& tensors, std::span<std::byte> room);

  // Fills `piece`. Throws BadFrame unless the frame and the unpacked piece have the given digests.
  void unpack(Packing packing, std::span<const std::byte> frame, const Digest& frame_digest,
              std::span<std::byte> piece, const Digest& piece_digest);

 private:
  TensorCoder tensors_;
  ZstdCoder zstd_;
};

}  // namespace stage
