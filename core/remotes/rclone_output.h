#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/items/contents.h"

// What rclone prints.
namespace stage {

// One object of `lsjson`. Nothing for any other line. Throws Failure::kIo for an object that
// does not tell a name, a type and a size.
std::optional<Entry> parse_rclone_entry(std::string_view line);

// A line of --use-json-log, or any other on standard error.
struct RcloneLog {
  std::string message;
  std::optional<std::uint64_t> bytes;  // Moved so far, if the line is one of statistics.
};

RcloneLog parse_rclone_log(std::string_view line);

}  // namespace stage
