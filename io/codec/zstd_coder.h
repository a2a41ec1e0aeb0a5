#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "io/codec/cursor.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace stage {

// Encodes and decodes single zstd frames, and keeps libzstd's memory between them.
class ZstdCoder {
 public:
  struct Options {
    int level = 3;
    bool adds_checksum = false;
  };

  // Returns the frame's size, or nothing if it does not fit in `frame`.
  std::optional<std::size_t> encode(ByteView bytes, ByteBuffer frame, Options options);

  // Throws BadFrame unless the frame fills `bytes` exactly.
  void decode(ByteView frame, ByteBuffer bytes);

 private:
  struct Free {
    void operator()(ZSTD_CCtx_s* encoder) const;
    void operator()(ZSTD_DCtx_s* decoder) const;
  };

  std::unique_ptr<ZSTD_CCtx_s, Free> encoder_;
  std::unique_ptr<ZSTD_DCtx_s, Free> decoder_;
};

}  // namespace stage
