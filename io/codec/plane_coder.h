#pragma once

#include <cstddef>
#include <cstdint>

#include "io/codec/cursor.h"
#include "io/codec/huffman.h"
#include "io/codec/workspace.h"
#include "io/codec/zstd_coder.h"

namespace stage {

// The numbers are stored.
enum class Codec : std::uint8_t { kRaw = 0, kConstant = 1, kZstd = 2, kHuffman = 3 };

struct StoredPlane {
  Codec codec = Codec::kRaw;
  ByteView bytes;
};

// Stores the bytes that have the same place in their numbers, by whichever codec suits them.
class PlaneCoder {
 public:
  static constexpr std::size_t kMaxBytes = 1 << 20;

  // Never longer than `plane`. Valid until the next call, and while `plane` is. Bytes that
  // `may_be_text` are always offered to zstd.
  StoredPlane encode(ByteView plane, bool may_be_text);

  // Returns where the plane is: in `stored`, or in `room`, which may be overrun. Throws BadFrame.
  const std::uint8_t* decode(StoredPlane stored, ByteRoom room);

 private:
  void try_zstd(ByteView plane, int level, StoredPlane& best);
  bool begins_with_repeats(ByteView plane);

  HuffmanCoder huffman_{kMaxBytes};
  ZstdCoder zstd_;
  Workspace zstd_frame_{kMaxBytes};
};

}  // namespace stage
