#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/codec/tensor_map.h"

namespace stage {

// A kernel that "overruns" may read and write this far past the end of each of its arrays.
inline constexpr std::size_t kOverrunBytes = 128;

inline constexpr std::size_t kMaxPlanes = 8;

// The inner loops of the tensor format, compiled for one set of vector instructions.
struct Kernels {
  std::int64_t target;  // Highway's number for that set, such as HWY_AVX2.

  // Copies byte i of each of `count` elements to plane i. A float's top 16 bits are first rotated
  // left, so that its exponent fills the last plane. join_planes() reverses that.
  void (*split_planes)(const std::uint8_t* elements, std::size_t count, Element element,
                       std::array<std::uint8_t*, kMaxPlanes> planes);
  void (*join_planes)(std::array<const std::uint8_t*, kMaxPlanes> planes, std::size_t count,
                      Element element, std::uint8_t* elements);

  // Sets out[i] = table[in[i]]. It skips each row of 16 entries that holds only `usual`.
  void (*translate)(const std::uint8_t* in, std::size_t count,
                    const std::array<std::uint8_t, 256>& table, std::uint8_t usual,
                    std::uint8_t* out);

  // Sets bit i of `bits` if values[i] >= `least`, which must not be 0. It overruns.
  void (*mark_at_least)(const std::uint8_t* values, std::size_t count, std::uint8_t least,
                        std::uint8_t* bits);

  // Returns how many of the first `count` bits are set. It overruns.
  std::size_t (*count_ones)(const std::uint8_t* bits, std::size_t count);

  // Moves the values whose bits are set to `ones`, and the others to the front of `values`.
  // merge() reverses that. Both overrun.
  void (*partition)(std::uint8_t* values, std::size_t count, const std::uint8_t* bits,
                    std::uint8_t* ones);
  void (*merge)(const std::uint8_t* zeros, const std::uint8_t* ones, const std::uint8_t* bits,
                std::size_t count, std::uint8_t* out);

  // Subtracts `base` from 8 * `columns` values, and stores them in `width` rows of `columns` bytes,
  // as docs/internals/compression.md defines for a leaf. `width` is 1 to 4. unpack_rows() reverses
  // that, and looks each value up in the 16 `symbols`. Both overrun.
  void (*pack_rows)(const std::uint8_t* values, std::size_t columns, std::uint8_t base,
                    unsigned width, std::uint8_t* rows);
  void (*unpack_rows)(const std::uint8_t* rows, std::size_t columns, unsigned width,
                      const std::uint8_t* symbols, std::uint8_t* out);
};

// Returns the kernels that this CPU can run, with the fastest first.
std::vector<const Kernels*> usable_kernels();

// Returns the kernels that the coders use: the fastest, unless a test has assigned others.
const Kernels*& kernels();

}  // namespace stage
