#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "io/codec/cursor.h"
#include "io/codec/tensor_map.h"

namespace stage {

// How often each byte occurs in short stretches from all over some bytes.
struct Sample {
  // Of about `wanted` bytes, or of all if there are not many more.
  Sample(ByteView bytes, std::size_t wanted);

  // So even that no code could save much.
  bool is_noise() const;
  // Many stretches are one byte repeated, which zstd stores in less than a bit a byte.
  bool has_runs() const { return runs * 32 > stretches; }

  std::array<std::uint32_t, 256> counts{};
  std::size_t size = 0;
  std::size_t stretches = 0;
  std::size_t runs = 0;
};

struct Guess {
  Element element;        // Its width is 0 for bytes that are no array of wider numbers.
  std::size_t start = 0;  // Of the first whole element.
};

// Tells an array of numbers by how its bytes vary with their place in a group of eight.
Guess guess_element(ByteView bytes);

}  // namespace stage
