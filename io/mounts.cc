#include "io/mounts.h"

#include <sstream>

#include "io/kernel_text.h"

namespace stage {

std::string mount_type_of(std::uint64_t device) {
  const std::string wanted =
      std::to_string(device >> 32) + ":" + std::to_string(static_cast<std::uint32_t>(device));
  std::istringstream lines(read_kernel_text("/proc/self/mountinfo"));
  for (std::string line; std::getline(lines, line);) {
    // ID PARENT MAJOR:MINOR ... - TYPE ...
    std::istringstream fields(line);
    std::string field;
    if (!(fields >> field >> field >> field) || field != wanted) continue;
    while (fields >> field && field != "-") {
    }
    if (fields >> field) return field;
  }
  return {};
}

bool kernel_has_lustre() {
  return read_kernel_text("/proc/filesystems").find("\tlustre\n") != std::string::npos;
}

}  // namespace stage
