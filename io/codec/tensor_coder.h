#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "io/codec/cursor.h"
#include "io/codec/kernels.h"
#include "io/codec/plane_coder.h"
#include "io/codec/tensor_map.h"
#include "io/codec/workspace.h"

namespace stage {

// Encodes and decodes the frames of the tensor format: blocks of numbers, each split into planes.
class TensorCoder {
 public:
  // Returns the largest size of a frame for `bytes` bytes. A zstd frame fits in that too.
  static constexpr std::size_t frame_limit(std::size_t bytes) { return bytes + bytes / 64 + 256; }

  // Encodes the `bytes` that lie at `offset` in a file with `tensors`, and returns the frame's
  // size. Requires: `frame` has frame_limit() bytes.
  std::size_t encode(ByteView bytes, std::uint64_t offset, const TensorMap& tensors,
                     ByteBuffer frame);

  // Throws BadFrame unless the frame fills `bytes` exactly. Calls `observe` with each block, stored
  // and unpacked, while both are still in the CPU cache.
  using Observer = std::function<void(ByteView stored, ByteView unpacked)>;
  void decode(ByteView frame, ByteBuffer bytes, const Observer& observe = {});

 private:
  // Each of these writes to `out`, and returns the end of what it wrote.
  std::uint8_t* encode_array(ByteView bytes, std::size_t start, Element element, std::uint8_t* out);
  std::uint8_t* encode_unknown(ByteView bytes, std::uint8_t* out);
  std::uint8_t* encode_block(ByteView bytes, Element element, std::uint8_t* out);

  // Returns how much of `room` the block fills.
  std::size_t decode_block(Cursor& cursor, ByteBuffer room);

  PlaneCoder planes_;
  Workspace decoded_{PlaneCoder::kMaxBytes + kMaxPlanes * Workspace::stride(1)};
};

}  // namespace stage
