#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Parsers for what the programs of OpenSSH print. `ssh_output` is the standard error of ssh, or of
// a program that has started ssh.
namespace stage {

// Whether the host accepted none of the user's ways to log in.
bool is_refused_login(std::string_view ssh_output);

// Whether ssh does not trust the host's key.
bool is_untrusted_host(std::string_view ssh_output);

// Whether ssh did not log in, because the host was not reached, was not trusted or refused the
// user.
bool is_failed_login(std::string_view ssh_output);

// Whether a failed login might succeed if ssh could ask the user.
bool could_prompt_help(std::string_view ssh_output);

// Whether the connection broke, so that another try may succeed.
bool is_dropped_connection(std::string_view ssh_output);

// The line that gives the cause of the failure, made printable.
std::string telling_line(std::string_view ssh_output);

// The files in which ssh looks for certificates. `settings` is the output of `ssh -G`.
std::vector<std::string> certificate_files(std::string_view settings, const std::string& home);

// If there are certificates and all have expired by `now`, returns when the last one did.
// `described` is the output of `ssh-keygen -L`, with times in UTC.
std::optional<std::string> expiry_of_certificates(std::string_view described,
                                                  std::chrono::system_clock::time_point now);

// Whether a line of sftp's `ls -la` describes the listed folder itself, and shows `group` for it.
bool shows_own_group(std::string_view line, const std::string& group);

}  // namespace stage
