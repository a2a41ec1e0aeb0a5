#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "io/codec/kernels.h"

namespace stage {

// Uninitialised memory that kernels may overrun. Pages that are never used cost nothing.
class Workspace {
 public:
  explicit Workspace(std::size_t size)
      : lines_(std::make_unique_for_overwrite<Line[]>(stride(size) / sizeof(Line))) {}

  // How far apart arrays of `size` bytes must lie for each to be aligned, and free to be overrun.
  static constexpr std::size_t stride(std::size_t size) {
    return (size + sizeof(Line) - 1) / sizeof(Line) * sizeof(Line) + kOverrunBytes;
  }

  std::uint8_t* data() const { return reinterpret_cast<std::uint8_t*>(lines_.get()); }

 private:
  // A vector that straddles two of the cache's lines costs twice as much.
  struct alignas(64) Line {
    std::array<std::uint8_t, 64> bytes;
  };

  std::unique_ptr<Line[]> lines_;
};

}  // namespace stage
