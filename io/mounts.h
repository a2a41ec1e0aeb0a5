#pragma once

#include <cstdint>
#include <string>

namespace stage {

struct Mount {
  std::string type;     // Such as "fuse.s3fs".
  std::string options;  // The mount's, then the file system's, with commas between them.
};

// Of a FileStatus::device. Empty if unknown.
Mount mount_of(std::uint64_t device);

bool kernel_has_lustre();
std::string kernel_release();

}  // namespace stage
