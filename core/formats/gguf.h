#pragma once

#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"
#include "io/codec/tensor_map.h"

namespace stage {

inline constexpr std::string_view kGgufMagic = "GGUF";

// Checks that the tensors of a little-endian file of version 2 or 3 lie apart, and that the file
// ends with the last. A tensor of an unknown type is checked by its offset alone. Fills in `map`
// if it is sound.
ContainerCheck check_gguf(const Bytes& bytes, TensorMap* map = nullptr);

}  // namespace stage
