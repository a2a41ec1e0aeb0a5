#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/items/contents.h"

// Parsers for what rclone prints.
namespace stage {

// Parses one object of `lsjson`, and returns nothing for any other line. Throws Failure::kIo for an
// object that lacks a name, a type or a size.
std::optional<Entry> parse_rclone_entry(std::string_view line);

// One line of rclone's standard error, which is usually in the format of --use-json-log.
struct RcloneLog {
  std::string message;
  std::optional<std::uint64_t> bytes;  // The total moved so far, if the line gives statistics.
  bool continues = false;              // The line is a further one of the message before it.
};

RcloneLog parse_rclone_log(std::string_view line);

}  // namespace stage
