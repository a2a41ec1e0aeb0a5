#include "core/remotes/ssh_output.h"

#include <algorithm>
#include <ctime>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/wording.h"

namespace stage {

bool is_refused_login(std::string_view ssh_output) {
  return mentions(ssh_output,
                  {": Permission denied (publickey", ": Permission denied (password",
                   ": Permission denied (keyboard", ": Permission denied (gssapi",
                   ": Permission denied (hostbased", "Too many authentication failures"});
}

bool is_untrusted_host(std::string_view ssh_output) {
  return mentions(ssh_output, {"Host key verification failed"});
}

bool is_failed_login(std::string_view ssh_output) {
  return could_prompt_help(ssh_output) ||
         mentions(ssh_output, {"ssh: Could not resolve hostname", "ssh: connect to host"});
}

bool could_prompt_help(std::string_view ssh_output) {
  return is_refused_login(ssh_output) || is_untrusted_host(ssh_output);
}

bool is_dropped_connection(std::string_view ssh_output) {
  return !is_failed_login(ssh_output) &&
         mentions(ssh_output, {"closed by remote host", "Connection closed by", "Connection reset",
                               "client_loop: send disconnect", "not responding", "Corrupted MAC",
                               "Connection timed out", "kex_exchange_identification"});
}

// Neither the first line nor the last need be the right one: a banner may come before ssh's own
// message, and the complaints of rsync or sftp after it.
std::string telling_line(std::string_view ssh_output) {
  const std::vector<std::string> lines = split(ssh_output, "\r\n");
  for (const std::string& line : lines) {
    if (is_failed_login(line) || is_dropped_connection(line)) return printable(line);
  }
  return lines.empty() ? "ssh gave no reason" : printable(lines.back());
}

std::vector<std::string> certificate_files(std::string_view settings, const std::string& home) {
  std::vector<std::string> paths;
  for (const std::string& line : split(settings, "\n")) {
    const bool is_key = line.starts_with("identityfile ");
    if (!is_key && !line.starts_with("certificatefile ")) continue;
    std::string path = line.substr(line.find(' ') + 1) + (is_key ? "-cert.pub" : "");
    if (path.starts_with("~/")) path.replace(0, 1, home);
    paths.push_back(std::move(path));
  }
  return paths;
}

std::optional<std::string> expiry_of_certificates(std::string_view described,
                                                  std::chrono::system_clock::time_point now) {
  std::string last;
  for (const std::string& line : split(described, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() < 2 || words[0] != "Valid:") continue;
    if (words[1] != "from" && words[1] != "before") return std::nullopt;
    last = std::max(last, words.back());
  }
  std::tm parts{};
  const char* rest = ::strptime(last.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest != last.c_str() + last.size()) return std::nullopt;
  // This compares seconds, because a certificate may last beyond 2262, where nanoseconds overflow.
  if (::timegm(&parts) > std::chrono::system_clock::to_time_t(now)) return std::nullopt;
  return printable(replace_all(last, "T", " ")) + " UTC";
}

// The line looks like "drwxr-s---    2 ann      project      4096 Dec 25 12:00 ."
bool shows_own_group(std::string_view line, const std::string& group) {
  if (!line.starts_with('d') || !(line.ends_with("/.") || line.ends_with(" ."))) return false;
  const std::vector<std::string> columns = split(line, " ");
  return columns.size() > 3 &&
         join_list({columns.begin() + 3, columns.end()}, " ").starts_with(group + " ");
}

}  // namespace stage
