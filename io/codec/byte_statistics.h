#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "io/codec/cursor.h"
#include "io/codec/tensor_map.h"

namespace stage {

// A histogram of byte values, counted in short stretches from all over a buffer.
struct ByteSample {
  // Counts about `wanted` bytes, or all of them if there are not many more.
  ByteSample(ByteView bytes, std::size_t wanted);

  // Whether the values are spread so evenly that no code could save much.
  bool is_noise() const;
  // Whether many stretches are one repeated byte. zstd stores those in less than a bit per byte.
  bool has_runs() const { return runs * 32 > stretches; }

  std::array<std::uint32_t, 256> counts{};
  std::size_t size = 0;  // How many bytes were counted.
  std::size_t stretches = 0;
  std::size_t runs = 0;  // How many stretches were one repeated byte.
};

struct ElementGuess {
  Element element;        // Its width is 0 if the bytes are not an array of wider numbers.
  std::size_t start = 0;  // The offset of the first whole element.
};

// Recognises an array of numbers by how the entropy of a byte depends on its offset modulo eight.
ElementGuess guess_element(ByteView bytes);

}  // namespace stage
