#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

// Names may hold any byte, while JSON, terminals and logs may not.

// `text` with each byte that is not part of valid UTF-8 replaced by `replace(byte)`.
std::string replace_invalid_utf8(std::string_view text,
                                 const std::function<std::string(unsigned char)>& replace);

// For stored formats: '%', control characters and invalid UTF-8 become %XX.
std::string escape_name(std::string_view name);
std::optional<std::string> unescape_name(std::string_view escaped);

// For people: control characters and invalid UTF-8 become \xXX.
std::string printable(std::string_view text);

// For a command that a message suggests.
std::string shell_quote(std::string_view word);

// "1 file", "2 files".
std::string count_of(std::uint64_t count, std::string_view noun);

// "a, b, c and 4 more".
std::string some_of(const std::vector<std::string>& names);

}  // namespace stage
