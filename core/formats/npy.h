#pragma once

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// Checks that a NumPy array is as long as its header says. One of objects or records is unknown.
ContainerCheck check_npy(const Bytes& bytes);

}  // namespace stage
