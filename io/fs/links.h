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
  std::vector<std::uint32_t> link_owners;  // Of each link that was followed, in order.
};

// Follows every link in any absolute path. A loop of links fails with ELOOP.
ResolvedPath resolve_path(const Folder& disk, const std::string& path);
// The same for any path as seen from `start`, which is already resolved.
ResolvedPath resolve_path(const Folder& disk, const std::string& start, const std::string& path);

// Where others can write, any name on a path may have become a link since the path was resolved.
// These open the folder at a resolved `path` one name at a time, and fail with ENOTDIR at a link.
Folder enter_resolved(const Folder& disk, const std::string& path);  // As Folder::enter_folder().
Folder open_resolved(const Folder& disk, const std::string& path);

struct Link {
  std::uint32_t owner = 0;
  std::string target;
};

// Both parts are of the same link, even if another takes its place meanwhile.
Link examine_link(const Folder& disk, const std::string& path);

// As resolve_path(), and shows `see` each link that it follows, with the link's resolved path.
using SeeLink = std::function<void(const std::string&, const Link&)>;
ResolvedPath follow_links(const Folder& disk, const std::string& start, const std::string& path,
                          const SeeLink& see);

// Whether the file that had `status` at `path` has other hard links, or is no longer there.
bool may_have_other_names(const Folder& disk, const std::string& path, const FileStatus& status);

}  // namespace stage
