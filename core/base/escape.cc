#include "core/base/escape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <span>

#include "core/base/text.h"
#include "core/base/whole_number.h"

namespace stage {
namespace {

namespace utf = boost::locale::utf;

bool is_control_code(utf::code_point code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

// Whether the character changes the direction of the text after it, or breaks the line.
bool rearranges_text(utf::code_point code) {
  return code == 0x061C || code == 0x200E || code == 0x200F || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Returns `text` with `replace(byte)` in place of each byte that is invalid UTF-8, or that belongs
// to a character for which `is_unwanted` holds.
template <typename IsUnwanted, typename Replace>
std::string replace_characters(std::string_view text, IsUnwanted is_unwanted,
                               const Replace& replace) {
  std::string result;
  while (!text.empty()) {
    const char* end = text.data();
    const utf::code_point code = utf::utf_traits<char>::decode(end, text.data() + text.size());
    const bool is_valid = utf::is_valid_codepoint(code);
    const std::string_view character = text.substr(0, is_valid ? end - text.data() : 1);
    if (!is_valid || is_unwanted(code)) {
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
  return replace_characters(text, [](utf::code_point) { return false; }, replace);
}

std::string escape_name(std::string_view name) {
  return replace_characters(
      name, [](utf::code_point code) { return code == '%' || is_control_code(code); },
      [](unsigned char byte) { return fmt::format("%{:02X}", byte); });
}

std::optional<std::string> unescape_name(std::string_view escaped) {
  std::string name;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    auto byte = static_cast<unsigned char>(escaped[at]);
    if (byte == '%') {
      const std::string_view digits = escaped.substr(at + 1, 2);
      byte = digits.size() == 2 ? whole_number<unsigned char>(digits, 16).value_or(0) : 0;
      at += 2;
    }
    if (byte == 0) return std::nullopt;
    name += static_cast<char>(byte);
  }
  return name;
}

std::string printable(std::string_view text) {
  const auto misleads = [](utf::code_point code) {
    return is_control_code(code) || rearranges_text(code);
  };
  return replace_characters(text, misleads,
                            [](unsigned char byte) { return fmt::format("\\x{:02x}", byte); });
}

std::string shell_quote(std::string_view word) {
  if (is_word(word, "_-+=.,:/@")) return std::string(word);
  return "'" + replace_all(word, "'", "'\\''") + "'";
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
