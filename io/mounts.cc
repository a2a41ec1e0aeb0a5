#include "io/mounts.h"

#include <sys/utsname.h>

#include <sstream>

#include "io/kernel_text.h"

namespace stage {

Mount mount_of(std::uint64_t device) {
  const std::string wanted =
      std::to_string(device >> 32) + ":" + std::to_string(static_cast<std::uint32_t>(device));
  std::istringstream lines(read_kernel_text("/proc/self/mountinfo"));
  for (std::string line; std::getline(lines, line);) {
    // ID PARENT MAJOR:MINOR ROOT POINT OPTIONS ... - TYPE SOURCE OPTIONS
    std::istringstream fields(line);
    std::string field;
    if (!(fields >> field >> field >> field) || field != wanted) continue;
    Mount mount;
    fields >> field >> field >> mount.options;
    while (fields >> field && field != "-") {
    }
    if (!(fields >> mount.type)) continue;
    // Both lists begin with "rw" or "ro".
    if (fields >> field >> field && field.size() > 2) mount.options += field.substr(2);
    return mount;
  }
  return {};
}

bool kernel_has_lustre() {
  return read_kernel_text("/proc/filesystems").find("\tlustre\n") != std::string::npos;
}

std::string kernel_release() {
  utsname system{};
  return ::uname(&system) == 0 ? system.release : "";
}

}  // namespace stage
