#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stage {

struct Mount {
  std::string type;     // Such as "fuse.s3fs".
  std::string options;  // Those of the mount and then of the file system, joined by commas.
};

// Looks up the mount of a FileStatus::device. The fields are empty if it is not found.
Mount mount_of(std::uint64_t device);

struct MountPoint {
  std::string path;
  bool is_local = false;  // Its type needs no server and no FUSE program, so it cannot hang.
};

// These read only /proc, so they answer even while a mounted file system hangs.
std::vector<MountPoint> mount_points();
std::string mount_point_holding(const std::string& resolved_path);

// Whether a FileStatus::device is a Lustre mount, and whether there is any. These go by the table
// of mounts as it was at the first call.
bool is_lustre_device(std::uint64_t device);
bool has_lustre_mounts();

bool kernel_has_lustre();
std::string kernel_release();

}  // namespace stage
