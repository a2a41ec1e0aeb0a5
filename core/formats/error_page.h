#pragma once

#include <cstdint>
#include <string_view>

namespace stage {

// Whether a file of `size` bytes that begins with `head` is what a server sends in place of a
// download: a web page, or an error as XML, JSON or a line of text. Other text is not.
bool is_error_page(std::string_view head, std::uint64_t size);

}  // namespace stage
