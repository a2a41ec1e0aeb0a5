#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

// A file name may hold any byte, but JSON, terminals and logs may not.

// Returns `text` with each byte that is not part of valid UTF-8 replaced by `replace(byte)`.
std::string replace_invalid_utf8(std::string_view text,
                                 const std::function<std::string(unsigned char)>& replace);

// For stored formats, escape_name() writes '%', control characters and invalid UTF-8 as %XX.
// unescape_name() reverses that, and returns nothing for a broken escape or a NUL.
std::string escape_name(std::string_view name);
std::optional<std::string> unescape_name(std::string_view escaped);

// For messages, this writes control characters and invalid UTF-8 as \xXX.
std::string printable(std::string_view text);

// Quotes `word` for a POSIX shell, unless it needs no quotes.
std::string shell_quote(std::string_view word);

// Returns "1 file" or "2 files".
std::string count_of(std::uint64_t count, std::string_view noun);

// Returns "a, b, c and 4 more".
std::string some_of(const std::vector<std::string>& names);

}  // namespace stage
