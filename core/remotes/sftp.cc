#include "core/remotes/sftp.h"

#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/remotes/wording.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kSftpTimeout{10};

}  // namespace

std::string sftp_line(std::string command, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) command += " \"" + replace_all(path, "\"", "\\\"") + "\"";
  return command + "\n";
}

ChildResult run_sftp(Context& context, SshConnection& connection, const std::string& lines,
                     const ChildOptions::TakeLine& take_line) {
  const TempFolder temp(context);
  const std::string batch = temp.write("batch", lines);
  ChildResult result;
  connection.with_retries([&] {
    std::vector<std::string> words = connection.options();
    words.insert(words.begin(), {"sftp", "-b", batch});
    words.insert(words.end(), {"--", connection.host()});
    result = connection.run(words, kSftpTimeout, take_line);
    if (mentions(result.err, {"subsystem request failed", "Received message too long"})) {
      throw Error(Failure::kIo,
                  "cannot use sftp on " + connection.host() + ": " + result.describe_failure(),
                  "check that the host allows sftp, and that your shell prints nothing at login");
    }
    if (result.exit_code == kSshFailed) {
      throw ConnectionLost(
          {Failure::kStopped, "the connection to " + connection.host() + " broke"});
    }
  });
  return result;
}

}  // namespace stage
