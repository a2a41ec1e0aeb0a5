#pragma once

#include <cstdint>

namespace stage {

// The form in which a file is stored.
enum class Packing : std::uint8_t {
  kPlain,
  kTensor,  // stage's own format, which docs/internals/compression.md defines.
  kZstd,    // Frames that `zstd -d` can unpack.
};

}  // namespace stage
