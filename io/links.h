#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/folder.h"
#include "io/path.h"

namespace stage {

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
