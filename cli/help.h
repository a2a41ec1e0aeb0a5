#pragma once

#include <string>

#include "cli/command.h"

namespace stage {

// Returns the text of `stage --help`. Like that of help_of(), it fits 80 columns.
std::string overview_help();

// Returns the text of `stage COMMAND --help`.
std::string help_of(const Command& command);

// Returns a usage line such as "stage copy [OPTIONS] SOURCE DEST".
std::string synopsis_of(const Command& command);

// Returns an option as the help lists it, such as "--to WHERE" or "-n, --dry-run".
std::string term_of(const Option& option);

}  // namespace stage
