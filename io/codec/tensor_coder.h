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

// Makes and opens the frames of the tensor format: blocks of numbers, each split into planes.
class TensorCoder {
 public:
  // The most that the frame of `bytes` bytes takes. It is more than a zstd frame does.
  static constexpr std::size_t frame_limit(std::size_t bytes) { return bytes + bytes / 64 + 256; }

  // `bytes` lie at `offset` in a file that has `tensors`. Returns the frame's size. Requires:
  // `frame` has frame_limit() bytes.
  std::size_t encode(ByteView bytes, std::uint64_t offset, const TensorMap& tensors,
                     ByteRoom frame);

  // Throws BadFrame unless the frame fills `bytes` exactly. Shows each block, stored and
  // unpacked, while both are still in the cache.
  using Observer = std::function<void(ByteView stored, ByteView unpacked)>;
  void decode(ByteView frame, ByteRoom bytes, const Observer& observe = {});

 private:
  // Each returns where what it wrote ends.
  std::uint8_t* encode_array(ByteView bytes, std::size_t start, Element element, std::uint8_t* out);
  std::uint8_t* encode_unknown(ByteView bytes, std::uint8_t* out);
  std::uint8_t* encode_block(ByteView bytes, Element element, std::uint8_t* out);

  // Returns how much of `room` the block fills.
  std::size_t decode_block(Cursor& cursor, ByteRoom room);

  PlaneCoder planes_;
  Workspace decoded_{PlaneCoder::kMaxBytes + kMaxPlanes * Workspace::stride(1)};
};

}  // namespace stage
