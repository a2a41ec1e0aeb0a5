#pragma once

#include <string>
#include <string_view>

namespace stage {

// Returns the text of a file that an editor saved in UTF-8, UTF-16 or UTF-32, with or without a
// byte-order mark. The result is UTF-8, with "\n" as its line ends and plain spaces for no-break
// ones. Throws Failure::kUsage, naming `path` and the line, for any other bytes.
std::string decode_text(std::string_view bytes, const std::string& path);

}  // namespace stage
