#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "io/codec/tensor_map.h"

// The inner loops of the tensor format. Each runs on the widest vectors that this CPU has.
namespace stage {

// A kernel that is marked "overruns" may read and write this far past the end of each array.
inline constexpr std::size_t kOverrunBytes = 128;

inline constexpr std::size_t kMaxPlanes = 8;

// The kinds of CPU that they were compiled for, as a set of Highway's bits.
std::int64_t kernel_targets();

// Plane i gets byte i of each of `count` elements, after a float's top 16 bits are rotated left.
void split_planes(const std::uint8_t* elements, std::size_t count, Element element,
                  const std::array<std::uint8_t*, kMaxPlanes>& planes);
void join_planes(const std::array<const std::uint8_t*, kMaxPlanes>& planes, std::size_t count,
                 Element element, std::uint8_t* elements);

// out[i] = table[in[i]]. The fewer rows of 16 entries hold anything but `usual`, the faster.
void translate(const std::uint8_t* in, std::size_t count,
               const std::array<std::uint8_t, 256>& table, std::uint8_t usual, std::uint8_t* out);

// Sets bit i of `bits` if values[i] >= `least`, which is not 0. Overruns.
void mark_at_least(const std::uint8_t* values, std::size_t count, std::uint8_t least,
                   std::uint8_t* bits);

// Among the first `count` bits. Overruns.
std::size_t count_ones(const std::uint8_t* bits, std::size_t count);

// Moves the values whose bits are set to `ones`, and the others to the front. Overruns.
void partition(std::uint8_t* values, std::size_t count, const std::uint8_t* bits,
               std::uint8_t* ones);
// The reverse. Overruns.
void merge(const std::uint8_t* zeros, const std::uint8_t* ones, const std::uint8_t* bits,
           std::size_t count, std::uint8_t* out);

// Stores 8 * `columns` values, less `base`, in `width` rows of `columns` bytes, as a leaf's rows
// are defined. `width` is 1 to 4. Overruns.
void pack_rows(const std::uint8_t* values, std::size_t columns, std::uint8_t base, unsigned width,
               std::uint8_t* rows);
// The reverse, but gives symbols[value]. Overruns.
void unpack_rows(const std::uint8_t* rows, std::size_t columns, unsigned width,
                 const std::array<std::uint8_t, 16>& symbols, std::uint8_t* out);

}  // namespace stage
