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
  std::string help;  // The text to print for --help or --version.
};

// Returns `words` with each short flag in its long form, and "help COMMAND" as "COMMAND --help".
// The other functions here, and whatever passes the words on, need this form.
std::vector<std::string> spelled_out(std::span<const std::string> words);

// Throws Failure::kUsage if `words` are not a valid command line.
CommandLine parse_command_line(std::span<const std::string> words);

// Returns the command that the command line `words` names, or null.
const Command* command_among(const std::vector<Command>& commands,
                             std::span<const std::string> words);

// Returns the options that the command line `words` may use: the common ones, and those of its
// command.
std::vector<Option> options_for(const std::vector<Command>& commands,
                                std::span<const std::string> words);

}  // namespace stage
