#pragma once

#include <optional>
#include <span>
#include <string>

#include "cli/command.h"

namespace stage {

struct CommandLine {
  std::optional<Command> command;  // Unset if only `help` is wanted.
  Arguments arguments;
  std::string help;  // For --help and --version.
};

// Throws Failure::kUsage.
CommandLine parse_command_line(std::span<const std::string> words);

}  // namespace stage
