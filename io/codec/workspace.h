#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "io/codec/kernels.h"

namespace stage {

// Uninitialised memory that kernels may overrun. Pages that are never used cost nothing.
class Workspace {
 public:
  explicit Workspace(std::size_t size)
      : bytes_(std::make_unique_for_overwrite<std::uint8_t[]>(size + kOverrunBytes)) {}

  std::uint8_t* data() const { return bytes_.get(); }

 private:
  std::unique_ptr<std::uint8_t[]> bytes_;
};

}  // namespace stage
