#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/base/path.h"
#include "io/fs/folder.h"

namespace stage {

struct ResolvedPath {
  std::string path;                        // Tidy, absolute, and free of links as far as it exists.
  std::optional<FileStatus> status;        // Unset if it does not exist.
  std::vector<std::uint32_t> link_owners;  // The owners of the links followed, in order.
};

// Resolves every link in `path`, which must be absolute but need not be tidy. A loop of links fails
// with ELOOP.
ResolvedPath resolve_path(const Folder& disk, const std::string& path);
struct Link {
  std::uint32_t owner = 0;
  std::string target;
};

// Resolves a `path` that may be relative to `start`, which must be resolved already. Calls `see`,
// if it is given, with the resolved path of each link that it follows.
using SeeLink = std::function<void(const std::string&, const Link&)>;
ResolvedPath resolve_path(const Folder& disk, const std::string& start, const std::string& path,
                          const SeeLink& see = {});

// In a folder that others can write, any name may have become a link since the path was resolved.
// These two functions open the folder at a resolved `path` one name at a time, and fail with
// ENOTDIR at a link. They correspond to Folder::enter_folder() and Folder::open_folder().
Folder enter_resolved(const Folder& disk, const std::string& path);
Folder open_resolved(const Folder& disk, const std::string& path);

// Reads the owner and the target through one descriptor, so both belong to the same link even if it
// is replaced meanwhile.
Link examine_link(const Folder& disk, const std::string& path);

// Whether the file that had `status` at `path` has other hard links, or is no longer there.
bool may_have_other_names(const Folder& disk, const std::string& path, const FileStatus& status);

}  // namespace stage
