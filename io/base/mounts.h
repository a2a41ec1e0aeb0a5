#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stage {

struct Mount {
  std::string type;     // Such as "fuse.s3fs".
  std::string options;  // The mount's, then the file system's, with commas between them.
};

// Of a FileStatus::device. Empty if unknown.
Mount mount_of(std::uint64_t device);

struct MountPoint {
  std::string path;
  bool is_local = false;  // Known to need no other machine and no other program.
};

// These ask the kernel alone, so they cannot hang.
std::vector<MountPoint> mount_points();
std::string mount_point_holding(const std::string& resolved_path);

bool kernel_has_lustre();
std::string kernel_release();

}  // namespace stage
