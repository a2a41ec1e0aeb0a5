#pragma once

#include <string>

#include "core/formats/bytes.h"
#include "io/codec/tensor_map.h"

namespace stage {

// Where the file's own header or directory says that its tensors lie. Empty if it says nothing that
// can be understood. Throws only if storage fails.
TensorMap map_tensors(const std::string& name, const Bytes& bytes);

}  // namespace stage
