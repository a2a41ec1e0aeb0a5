#pragma once

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// Checks a file that torch.save may have written: the zip, and that it holds every storage that its
// pickle names. The formats before the zip are checked too, and any other is unknown.
ContainerCheck check_torch_file(const Bytes& bytes);

}  // namespace stage
