#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stage {

// A text file as an editor saved it, turned into UTF-8 with "\n" line ends and no byte-order mark.
// UTF-16 is recognised with or without its mark. No-break spaces become spaces.
// Throws Failure::kUsage, naming `path`, if the bytes are not text.
std::string decode_text(std::string_view bytes, const std::string& path);

// `text` with the tabs that indent its lines turned into spaces, up to a multiple of `columns`.
std::string expand_indentation(std::string_view text, std::size_t columns);

}  // namespace stage
