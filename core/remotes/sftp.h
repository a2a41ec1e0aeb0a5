#pragma once

#include <string>
#include <vector>

#include "core/remotes/ssh_connection.h"

namespace stage {

// One line of an sftp batch, from arguments such as ("rename -l", {from, to}). Requires: the paths
// are absolute, and hold no wildcard, backslash or control character.
std::string sftp_line(std::string command, const std::vector<std::string>& paths);

// Runs the commands in `lines` until one fails, which the result then shows. Throws only if the
// host cannot be reached or has no sftp.
ChildResult run_sftp(
    Context& context, SshConnection& connection, const std::string& lines,
    const ChildOptions::TakeLine& take_line = [](std::string_view) {});

}  // namespace stage
