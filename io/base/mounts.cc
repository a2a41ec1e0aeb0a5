#include "io/base/mounts.h"

#include <sys/utsname.h>

#include <set>
#include <sstream>

#include <map>
#include "io/base/kernel_text.h"
#include "io/base/path.h"

namespace stage {

namespace {

// Returns the mounts by their devices, as FileStatus::device numbers them.
std::map<std::uint64_t, Mount> mounts_by_device() {
  std::map<std::uint64_t, Mount> mounts;
  std::istringstream lines(read_kernel_text("/proc/self/mountinfo"));
  for (std::string line; std::getline(lines, line);) {
    // A line is: ID PARENT MAJOR:MINOR ROOT POINT OPTIONS ... - TYPE SOURCE OPTIONS
    std::istringstream fields(line);
    std::string field;
    std::uint64_t high = 0;
    std::uint64_t low = 0;
    char colon = 0;
    Mount mount;
    fields >> field >> field >> high >> colon >> low >> field >> field >> mount.options;
    while (fields >> field && field != "-") {
    }
    if (!(fields >> mount.type)) continue;
    // Both lists of options begin with "rw" or "ro", so the second of these is dropped.
    if (fields >> field >> field && field.size() > 2) mount.options += field.substr(2);
    mounts.emplace(high << 32 | low, mount);
  }
  return mounts;
}

const std::map<std::uint64_t, Mount>& lustre_mounts() {
  static const std::map<std::uint64_t, Mount> mounts = [] {
    std::map<std::uint64_t, Mount> all = mounts_by_device();
    std::erase_if(all, [](const auto& mount) { return mount.second.type != "lustre"; });
    return all;
  }();
  return mounts;
}

}  // namespace

Mount mount_of(std::uint64_t device) { return mounts_by_device()[device]; }

bool is_lustre_device(std::uint64_t device) { return lustre_mounts().contains(device); }

bool has_lustre_mounts() { return !lustre_mounts().empty(); }

std::vector<MountPoint> mount_points() {
  static const std::set<std::string> local_types{
      "ext4",       "xfs",     "btrfs",    "zfs",      "vfat",        "squashfs", "overlay",
      "tmpfs",      "ramfs",   "rootfs",   "proc",     "sysfs",       "devtmpfs", "devpts",
      "cgroup",     "cgroup2", "mqueue",   "bpf",      "hugetlbfs",   "debugfs",  "tracefs",
      "securityfs", "pstore",  "configfs", "efivarfs", "binfmt_misc", "fusectl",  "nsfs"};
  std::vector<MountPoint> points;
  std::istringstream lines(read_kernel_text("/proc/self/mounts"));
  for (std::string line; std::getline(lines, line);) {
    // A line is: SOURCE POINT TYPE ... A space in a path is written as \040. The source may be
    // empty, which getmntent() would misread.
    std::istringstream fields(line.substr(line.find(' ') + 1));
    std::string path;
    std::string type;
    if (!(fields >> path >> type)) continue;
    for (std::size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at)
      path.replace(at, 4, 1, static_cast<char>(std::stoi(path.substr(at + 1, 3), nullptr, 8)));
    points.push_back({path, local_types.contains(type)});
  }
  return points;
}

std::string mount_point_holding(const std::string& resolved_path) {
  std::string innermost = "/";
  for (const MountPoint& mount : mount_points()) {
    if (is_within(resolved_path, mount.path) && mount.path.size() > innermost.size())
      innermost = mount.path;
  }
  return innermost;
}

bool kernel_has_lustre() {
  return read_kernel_text("/proc/filesystems").find("\tlustre\n") != std::string::npos;
}

std::string kernel_release() {
  utsname system{};
  return ::uname(&system) == 0 ? system.release : "";
}

}  // namespace stage
