#pragma once

#include <string>
#include <vector>

#include "core/remotes/connection.h"

namespace stage {

// Runs one sftp command, such as ("rename -l", {from, to}). Requires: the paths are absolute, and
// hold no wildcard, backslash or control character.
ChildResult run_sftp(Context& context, Connection& connection, const std::string& command,
                     const std::vector<std::string>& paths);

std::string sftp_line(std::string command, const std::vector<std::string>& paths);
ChildResult run_sftp_batch(Context& context, Connection& connection, const std::string& lines,
                           const ChildOptions::TakeLine& take_line);

// Whether `folder` belongs to the group of that name.
bool has_group(Context& context, Connection& connection, const std::string& folder,
               const std::string& group);

}  // namespace stage
