#include "core/remotes/sftp.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/remotes/ssh_output.h"
#include "core/remotes/wording.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kSftpPatience{10};

}  // namespace

std::string sftp_line(std::string command, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) command += " \"" + replace_all(path, "\"", "\\\"") + "\"";
  return command + "\n";
}

ChildResult run_sftp_batch(Context& context, Connection& connection, const std::string& lines,
                      const ChildOptions::TakeLine& take_line) {
  const TempFolder bench(context);
  const std::string batch = bench.write("batch", lines);
  ChildResult result;
  connection.persist([&] {
    std::vector<std::string> words = connection.options();
    words.insert(words.begin(), {"sftp", "-b", batch});
    words.insert(words.end(), {"--", connection.host()});
    result = connection.run(words, kSftpPatience, take_line);
    if (mentions(result.err, {"subsystem request failed", "Received message too long"})) {
      throw Error(Failure::kIo,
                  "cannot use sftp on " + connection.host() + ": " + result.describe_failure(),
                  "check that the host allows it, and that your shell prints nothing at login");
    }
    if (result.exit_code == kSshFailed) {
      throw Dropped({Failure::kStopped, "the connection to " + connection.host() + " broke"});
    }
  });
  return result;
}

ChildResult run_sftp(Context& context, Connection& connection, const std::string& command,
                     const std::vector<std::string>& paths) {
  return run_sftp_batch(context, connection, sftp_line(command, paths), {});
}

bool has_group(Context& context, Connection& connection, const std::string& folder,
               const std::string& group) {
  bool has_it = false;
  const auto look = [&](std::string_view line) { has_it |= shows_own_group(line, group); };
  // Unlike `cd`, `ls` would expand braces in the path.
  run_sftp_batch(context, connection, sftp_line("cd", {folder}) + "ls -la\n", look);
  return has_it;
}

}  // namespace stage
