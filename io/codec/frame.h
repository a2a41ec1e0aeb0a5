#pragma once

#include <cstdint>

#include "io/base/hash.h"

namespace stage {

// The size and the hash of a frame, which is the stored form of one piece of a packed file.
struct Frame {
  std::uint32_t size = 0;
  Digest digest;

  bool operator==(const Frame&) const = default;
};

}  // namespace stage
