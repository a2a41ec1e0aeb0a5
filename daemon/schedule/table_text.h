#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The text of a table of `crontab` or `scrontab`. Our entry lies in a block between two comments,
// together with the assignments and options that belong to it.
namespace stage {

// Splits a listing into its lines, and drops the header that some crons add to a table.
std::vector<std::string> table_lines(std::string_view listed);

// Whether `line` sets the variable `name`.
bool assigns(std::string_view line, std::string_view name);

// Removes each line that contains all of `marks`, with our block around it. Returns the last of
// those lines.
std::optional<std::string> take_entry(std::vector<std::string>& lines,
                                      const std::vector<std::string>& marks);

// Returns `lines`, followed by a block that holds `ours`.
std::vector<std::string> with_block(std::vector<std::string> lines,
                                    const std::vector<std::string>& ours);

}  // namespace stage
