#pragma once

#include <cstdint>

#include "io/base/hash.h"

namespace stage {

// What one piece of a packed file is stored as.
struct Frame {
  std::uint32_t size = 0;
  Digest digest;

  bool operator==(const Frame&) const = default;
};

}  // namespace stage
