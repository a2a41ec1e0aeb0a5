#pragma once

#include <cstddef>

#include "core/formats/stored_tensor.h"

namespace stage {

// Copies `count` elements that lie `stride` elements apart in `in`, so that they follow each other
// in `out`. If the dtypes differ, `from` must be a float, and `to` must be F32, F16 or BF16. The
// values are then rounded as PyTorch does it: to F32 first, and each time to the nearest even.
// Returns false if a finite value has become infinite.
bool convert_elements(const Dtype& from, const std::byte* in, std::size_t stride, const Dtype& to,
                      std::byte* out, std::size_t count);

}  // namespace stage
