#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the programs of OpenSSH print.
namespace stage {

// Whether ssh's standard error tells that the host accepted none of the user's ways to log in.
bool is_refused_login(std::string_view ssh_output);

// Whether it tells that ssh does not trust the host's key.
bool is_untrusted_host(std::string_view ssh_output);

// Whether it tells that ssh did not get in: no host, no trust in its key, or no accepted login.
bool is_failed_login(std::string_view ssh_output);

// Whether it tells of a login that failed for want of an answer from the user, or may have.
bool could_prompt_help(std::string_view ssh_output);

// Whether it tells of a connection that broke, so that another try may succeed.
bool is_dropped_connection(std::string_view ssh_output);

// The line of it that says why, made printable.
std::string telling_line(std::string_view ssh_output);

// From `ssh -G`: the files in which ssh looks for certificates.
std::vector<std::string> certificate_files(std::string_view settings, const std::string& home);

// From `ssh-keygen -L` in UTC: when the last of the certificates ran out, if there are some and all
// have by `now`.
std::optional<std::string> expiry_of_certificates(std::string_view described,
                                                  std::chrono::system_clock::time_point now);

// Whether a line of sftp's `ls -la` is that of the listed folder itself, and shows that group.
bool shows_own_group(std::string_view line, const std::string& group);

}  // namespace stage
