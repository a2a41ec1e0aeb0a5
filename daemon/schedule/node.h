#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "core/tiers/context.h"
#include "io/process/child.h"
#include "io/process/relay.h"

namespace stage {

// A shell on the node that has the schedule: on this one, or through a single login on a host.
class Node {
 public:
  // Logs in. Throws if it cannot.
  Node(Context& the_context, std::optional<Remote> host);

  Context& context;

  const std::string& name() const { return name_; }  // As the node calls itself.

  // Runs a line of sh, with English messages. `input` arrives whole or the line does not run, and
  // it never shows in the list of processes. Throws if the shell is lost.
  ChildResult run(const std::string& line, std::string_view input = {},
                  std::chrono::seconds patience = std::chrono::minutes(2));

  // The first line that `line` prints. Throws if it fails.
  std::string ask(const std::string& line);

  // The absolute path of `stage` there.
  std::string program();

  // Of its clock.
  std::chrono::minutes ahead_of_utc();

 private:
  const std::optional<Remote> host_;
  const std::string end_mark_;
  Relay shell_;
  std::string name_;
};

}  // namespace stage
