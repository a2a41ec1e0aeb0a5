#pragma once

#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

inline constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

// Checks that the file was closed, and ends where its superblock, of version 0 to 3, says.
ContainerCheck check_hdf5(const Bytes& bytes);

}  // namespace stage
