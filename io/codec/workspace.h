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

  // Returns how far apart arrays of `size` bytes must start, for each to be aligned and to have
  // room for an overrun.
  static constexpr std::size_t stride(std::size_t size) {
    return (size + sizeof(Line) - 1) / sizeof(Line) * sizeof(Line) + kOverrunBytes;
  }

  std::uint8_t* data() const { return reinterpret_cast<std::uint8_t*>(lines_.get()); }

 private:
  // Loading a vector that straddles two cache lines costs twice as much.
  struct alignas(64) Line {
    std::array<std::uint8_t, 64> bytes;
  };

  std::unique_ptr<Line[]> lines_;
};

}  // namespace stage
