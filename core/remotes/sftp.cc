#include "core/remotes/sftp.h"

#include <algorithm>

#include "core/remotes/ssh.h"
#include "core/remotes/wording.h"
#include "core/settings/text.h"
#include "core/text.h"

namespace stage {
namespace {

constexpr std::chrono::minutes kPatience{10};

}  // namespace

ChildResult run_sftp(Context& context, Connection& connection, const std::string& command,
                     const std::vector<std::string>& paths,
                     const ChildOptions::TakeLine& take_line) {
  std::string line = command;
  for (const std::string& path : paths) line += " \"" + replace_all(path, "\"", "\\\"") + "\"";
  const Workbench bench(context);
  const std::string batch = bench.write("batch", line + "\n");
  ChildResult result;
  connection.persist([&] {
    std::vector<std::string> words = connection.options();
    words.insert(words.begin(), {"sftp", "-b", batch});
    words.insert(words.end(), {"--", connection.host()});
    result = connection.run(words, kPatience, take_line);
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

bool has_group(Context& context, Connection& connection, const std::string& folder,
               const std::string& group) {
  bool has_it = false;
  // "drwxr-s---    2 ann      project      4096 Dec 25 12:00 /work/a/."
  const auto look = [&](std::string_view line) {
    if (!line.starts_with('d') || !(line.ends_with("/.") || line.ends_with(" ."))) return;
    const std::vector<std::string> columns = split(line, " ");
    if (columns.size() < 4) return;
    has_it = join_list({columns.begin() + 3, columns.end()}, " ").starts_with(group + " ");
  };
  run_sftp(context, connection, std::ranges::all_of(group, is_digit) ? "ls -lan" : "ls -la",
           {folder}, look);
  return has_it;
}

}  // namespace stage
