#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/output.h"

namespace stage {

// `stage --errand TEXT` runs the RemoteCommand that TEXT encodes. Without TEXT, it prints the start
// mark and reads the command from standard input. Both strings cross between releases of stage, and
// so cannot change.
inline constexpr const char* kRemoteCommandFlag = "--errand";
inline constexpr std::string_view kStartMark = "stage: the errand has arrived\n";

// A command line for `stage` on another node, with all that it needs to mean the same there.
struct RemoteCommand {
  std::vector<std::string> words;
  std::string working_folder;
  std::uint32_t umask = 022;
  Environment variables;
  // The width of the sender's standard error, if that is a terminal.
  std::optional<std::size_t> terminal_columns;

  // Returns the caller's command, as yet with no variables and no terminal.
  static RemoteCommand of(const Caller& caller, std::span<const std::string> words);

  // The encoded form is one line of printable text.
  std::string encode() const;
  static RemoteCommand decode(std::string_view text);

  // For the receiving process. `arguments` are the words that follow kRemoteCommandFlag.
  static RemoteCommand receive(std::span<const std::string> arguments, Output& out);

  // Gives this process and `caller` the sender's working folder, umask and variables. An account
  // that owns the sender's home takes all the variables. Any other account keeps its own home,
  // settings and state, and takes a path only if it exists here. If the working folder cannot be
  // entered, `caller` accepts no relative path.
  void apply_to(Caller& caller) const;

  // Returns an output that writes to `err`, and has the width of the sender's terminal. Returns
  // null if the sender has no terminal.
  std::unique_ptr<Output> senders_terminal(Output& err) const;
};

}  // namespace stage
