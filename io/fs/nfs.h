#pragma once

#include <string_view>

namespace stage {

// Whether `name` has the form that an NFS client gives to a file that was deleted while open. Such
// a file cannot be removed, and disappears at its last close.
constexpr bool is_deleted_but_open(std::string_view name) {
  constexpr std::string_view kPrefix = ".nfs";
  constexpr std::size_t kHexDigitsInName = 24;  // The file's number, and a counter.
  return name.starts_with(kPrefix) && name.size() == kPrefix.size() + kHexDigitsInName &&
         name.find_first_not_of("0123456789abcdef", kPrefix.size()) == std::string_view::npos;
}

}  // namespace stage
