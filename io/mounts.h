#pragma once

#include <cstdint>
#include <string>

namespace stage {

// The type under which a FileStatus::device is mounted, such as "fuse.s3fs". Empty if unknown.
std::string mount_type_of(std::uint64_t device);

bool kernel_has_lustre();

}  // namespace stage
