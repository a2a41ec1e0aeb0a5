#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stage {

// Returns nothing unless all of `word` is a number that fits in the type.
template <typename Number = std::uint64_t>
std::optional<Number> whole_number(std::string_view word, int base = 10) {
  Number number = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number, base);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace stage
