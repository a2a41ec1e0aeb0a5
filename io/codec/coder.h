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

// Turns pieces into frames and back, with a hash of each. It keeps its memory, a few MiB, between
// calls. One thread at a time.
class Coder {
 public:
  static constexpr std::size_t frame_limit(std::size_t bytes) {
    return TensorCoder::frame_limit(bytes);
  }

  // As TensorCoder::encode(). Requires: `packing` is not kPlain.
  Frame pack(Packing packing, std::span<const std::byte> piece, std::uint64_t offset,
             const TensorMap& tensors, std::span<std::byte> room);

  // Throws BadFrame unless `frame` and then `piece` have the digests given.
  void unpack(Packing packing, std::span<const std::byte> frame, const Digest& of_frame,
              std::span<std::byte> piece, const Digest& of_piece);

 private:
  TensorCoder tensors_;
  ZstdCoder zstd_;
};

}  // namespace stage
