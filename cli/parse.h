#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/command.h"

namespace stage {

struct CommandLine {
  std::optional<Command> command;  // Unset if only `help` is wanted.
  Arguments arguments;
  std::string help;  // For --help and --version.
};

// Throws Failure::kUsage.
CommandLine parse_command_line(std::span<const std::string> words);

// "stage copy [OPTIONS] SOURCE DEST".
std::string synopsis_of(const Command& command);

// The one of `commands` that `words` name; null if there is none.
const Command* command_among(const std::vector<Command>& commands,
                             std::span<const std::string> words);

// Those that may stand anywhere, and those of that command.
std::vector<Option> options_for(const std::vector<Command>& commands,
                                std::span<const std::string> words);

}  // namespace stage
