#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stage {

// Nothing unless all of `word` is a decimal number that fits.
template <typename Number = std::uint64_t>
std::optional<Number> whole_number(std::string_view word) {
  Number number = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace stage
