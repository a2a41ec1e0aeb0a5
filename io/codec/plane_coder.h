#pragma once

#include <cstddef>
#include <cstdint>

#include "io/codec/cursor.h"
#include "io/codec/huffman.h"
#include "io/codec/workspace.h"
#include "io/codec/zstd_coder.h"

namespace stage {

// How a plane is stored. These numbers are part of the format.
enum class Codec : std::uint8_t { kRaw = 0, kConstant = 1, kZstd = 2, kHuffman = 3 };

struct StoredPlane {
  Codec codec = Codec::kRaw;
  ByteView bytes;
};

// Stores a plane by whichever codec suits it. A plane holds one byte of each number of an array,
// such as all the exponents.
class PlaneCoder {
 public:
  static constexpr std::size_t kMaxBytes = 1 << 20;

  // The result is never longer than `plane`. It is valid until the next call, and may point into
  // `plane`. If the bytes `may_be_text`, zstd is tried whatever a sample of them shows.
  StoredPlane encode(ByteView plane, bool may_be_text);

  // Returns the address of the plane, which is in `stored` if it was stored raw and otherwise in
  // `room`. It may overrun `room` as the kernels do. Throws BadFrame.
  const std::uint8_t* decode(StoredPlane stored, ByteBuffer room);

 private:
  void try_zstd(ByteView plane, int level, StoredPlane& best);
  bool begins_with_repeats(ByteView plane);

  HuffmanCoder huffman_{kMaxBytes};
  ZstdCoder zstd_;
  Workspace zstd_frame_{kMaxBytes};
};

}  // namespace stage
