#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The text of a table of `crontab` or `scrontab`.
namespace stage {

// The lines of a listing, without those that the program itself put before them.
std::vector<std::string> table_lines(std::string_view listed);

// Whether `line` sets the variable `name`.
bool assigns(std::string_view line, std::string_view name);

// Removes each line that holds all of `marks`, with our block around it. Returns the last.
std::optional<std::string> take_entry(std::vector<std::string>& lines,
                                      const std::vector<std::string>& marks);

// `lines`, and after them a block that holds `ours`.
std::vector<std::string> with_block(std::vector<std::string> lines,
                                    const std::vector<std::string>& ours);

}  // namespace stage
