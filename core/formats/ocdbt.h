#pragma once

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// Checks that the manifest of a TensorStore database, in which Orbax keeps arrays, has the length
// that it records. The data files that it leads to are not checked.
ContainerCheck check_ocdbt_manifest(const Bytes& bytes);

}  // namespace stage
