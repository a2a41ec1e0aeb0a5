#pragma once

#include <cstdint>

namespace stage {

// The form in which a file is stored.
enum class Packing : std::uint8_t {
  kPlain,
  kTensor,  // Ours: docs/compression.md defines it.
  kZstd,    // What `zstd -d` opens.
};

}  // namespace stage
