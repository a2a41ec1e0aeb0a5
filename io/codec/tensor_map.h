#pragma once

#include <cstdint>
#include <vector>

namespace stage {

// What a range of bytes is an array of, in little-endian order.
struct Element {
  std::uint8_t width = 0;  // 1, 2, 4 or 8 bytes; 0 if it is not known.
  bool is_float = false;

  bool operator==(const Element&) const = default;
};

struct TensorSpan {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Element element;

  bool operator==(const TensorSpan&) const = default;
};

// The tensors of a file, in order and apart. It is a hint: a wrong one costs only size.
using TensorMap = std::vector<TensorSpan>;

}  // namespace stage
