#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

// `stage --remote command TEXT` runs a remote command. Without TEXT it reads one from its lifeline,
// and answers with the greeting first.
inline constexpr const char* kRemoteCommandFlag = "--errand";
inline constexpr std::string_view kGreeting = "stage: the errand has arrived\n";
inline constexpr std::size_t kRemoteCommandMaxBytes = std::size_t{8} << 20;

// A command for `stage` on another node, with what it needs to mean the same there.
struct RemoteCommand {
  std::vector<std::string> words;
  std::string working_folder;
  std::uint32_t umask = 022;
  Environment variables;
  std::optional<std::size_t> terminal_columns;  // Of the standard error that it is passed on to.

  // With no variables and no terminal.
  static RemoteCommand of(const Caller& caller, std::span<const std::string> words);

  // One line of printable text.
  std::string encode() const;
  static RemoteCommand decode(std::string_view text);

  // Puts this process, and `caller`, in the sender's place. An account that has the sender's home
  // takes all the variables. Any other keeps its own home, settings and state, and takes a path
  // only if it exists here. Without the working folder, no relative path is accepted.
  void settle(Caller& caller) const;
};

}  // namespace stage
