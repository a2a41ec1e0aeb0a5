#pragma once

#include <string>

#include "core/formats/bytes.h"
#include "io/codec/tensor_map.h"

namespace stage {

// Returns where a file's tensors lie, by its header or directory. The map is empty if neither can
// be understood. Throws only if storage fails.
TensorMap map_tensors(const std::string& name, const Bytes& bytes);

}  // namespace stage
