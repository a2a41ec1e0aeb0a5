#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "core/slurm/slurm.h"
#include "core/tiers/context.h"
#include "io/process/child.h"

namespace stage {

// A shell that runs one command after another, on this node or on a host. A host is logged in to
// only once, so that the user types one password, and all commands reach the same node.
class HostShell {
 public:
  // `via` names the host as --via does, or is empty for this node. Throws if the login fails, and
  // with Failure::kUsage if the host has no shell.
  HostShell(Context& the_context, const std::string& via);

  Context& context;

  // The name that the node gives itself.
  const std::string& name() const { return name_; }

  // Runs a line of sh, with messages in English. The line runs only if all of `input` has arrived,
  // and `input` never shows in the list of processes. Throws if the shell is lost.
  ChildResult run(const std::string& line, std::string_view input = {},
                  std::chrono::seconds time_limit = kSlurmTimeLimit);
  // Runs `line`, and returns the first line that it prints. Throws if it fails.
  std::string first_line_of(const std::string& line);

  // A client that runs Slurm's commands in this shell.
  SlurmClient slurm();
  // The absolute path of `stage` on the node.
  std::string program();
  // How far the node's clock is ahead of UTC.
  std::chrono::minutes utc_offset();

 private:
  const std::optional<Remote> host_;
  const std::string end_mark_;  // The shell prints it on both outputs after each command.
  ChildProcess shell_;
  std::string name_;
};

}  // namespace stage
