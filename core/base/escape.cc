#include "core/base/escape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <span>

namespace stage {
namespace {

// The length of the UTF-8 character that `text` starts with, or 0 (Unicode, table 3-7).
std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned char first = byte(0);
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  const std::size_t length = first < 0xE0 ? 2 : (first < 0xF0 ? 3 : 4);
  if (text.size() < length) return 0;
  const unsigned lowest = first == 0xE0 ? 0xA0 : (first == 0xF0 ? 0x90 : 0x80);
  const unsigned highest = first == 0xED ? 0x9F : (first == 0xF4 ? 0x8F : 0xBF);
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (std::size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

bool is_control(std::string_view character) {
  const auto last = static_cast<unsigned char>(character.back());
  if (character.size() == 1) return last < 0x20 || last == 0x7F;
  return character.front() == '\xC2' && last < 0xA0;
}

// Whether it changes the direction of what follows, or breaks the line.
bool rearranges(std::string_view character) {
  char32_t code = character.front() & (0xFF >> (character.size() + 1));
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code == 0x061C || code == 0x200E || code == 0x200F || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

template <typename Unwanted, typename Replace>
std::string replace_characters(std::string_view text, Unwanted unwanted, const Replace& replace) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const std::string_view character = text.substr(0, std::max<std::size_t>(length, 1));
    if (length == 0 || unwanted(character)) {
      for (const char byte : character) result += replace(static_cast<unsigned char>(byte));
    } else {
      result += character;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

}  // namespace

std::string replace_invalid_utf8(std::string_view text,
                                 const std::function<std::string(unsigned char)>& replace) {
  return replace_characters(text, [](std::string_view) { return false; }, replace);
}

std::string escape_name(std::string_view name) {
  return replace_characters(
      name, [](std::string_view character) { return character == "%" || is_control(character); },
      [](unsigned char byte) { return fmt::format("%{:02X}", byte); });
}

std::optional<std::string> unescape_name(std::string_view escaped) {
  std::string name;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    auto byte = static_cast<unsigned char>(escaped[at]);
    if (byte == '%') {
      const std::string_view digits = escaped.substr(at + 1, 2);
      const char* end = digits.data() + digits.size();
      if (digits.size() != 2 || std::from_chars(digits.data(), end, byte, 16).ptr != end) return {};
      at += 2;
    }
    if (byte == 0) return std::nullopt;
    name += static_cast<char>(byte);
  }
  return name;
}

std::string printable(std::string_view text) {
  const auto misleads = [](std::string_view one) { return is_control(one) || rearranges(one); };
  return replace_characters(text, misleads,
                            [](unsigned char byte) { return fmt::format("\\x{:02x}", byte); });
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 3;
  const auto shown = std::span(names).first(std::min(names.size(), kShown));
  const std::string text = fmt::format("{}", fmt::join(shown, ", "));
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

}  // namespace stage
