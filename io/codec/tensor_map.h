#pragma once

#include <cstdint>
#include <vector>

namespace stage {

// The type of the numbers in an array, which are little-endian.
struct Element {
  std::uint8_t width = 0;  // 1, 2, 4 or 8 bytes; 0 if it is not known.
  bool is_float = false;

  bool operator==(const Element&) const = default;
};

// Where one tensor lies in its file.
struct TensorSpan {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Element element;

  bool operator==(const TensorSpan&) const = default;
};

// The tensors of a file, sorted and not overlapping. A wrong map only makes the compression worse.
using TensorMap = std::vector<TensorSpan>;

}  // namespace stage
