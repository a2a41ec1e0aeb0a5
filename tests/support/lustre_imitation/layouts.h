#pragma once

#include <sys/xattr.h>

#include <array>
#include <string_view>

#include "posix.h"

namespace imitation {

// The attribute that holds a stripe layout. To the imitation its value is only bytes.
constexpr std::string_view kLayout = "lustre.lov";

// Its name in the backing file system. Before Linux 6.6, tmpfs has no attributes named user.*.
constexpr const char* kStoredLayout = "trusted.lov";

inline bool has_layout(const Descriptor& handle) {
  return getxattr(handle.proc_path().c_str(), kStoredLayout, nullptr, 0) >= 0;
}

// Gives a new file or folder the layout of its folder, if that has one.
inline void inherit_layout(const Descriptor& folder, const Descriptor& made) {
  std::array<char, 4096> layout{};
  const ssize_t size =
      getxattr(folder.proc_path().c_str(), kStoredLayout, layout.data(), layout.size());
  if (size < 0) return;
  checked(setxattr(made.proc_path().c_str(), kStoredLayout, layout.data(), size, 0));
}

}  // namespace imitation
