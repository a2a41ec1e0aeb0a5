#pragma once

#include <string>
#include <vector>

#include "core/remotes/connection.h"

namespace stage {

// Runs one sftp command, such as ("rename -l", {from, to}). Requires: the paths are absolute, and
// hold no wildcard, backslash or control character.
ChildResult run_sftp(Context& context, Connection& connection, const std::string& command,
                     const std::vector<std::string>& paths);

// Whether `folder` belongs to the group of that name.
bool has_group(Context& context, Connection& connection, const std::string& folder,
               const std::string& group);

}  // namespace stage
