#include "core/base/encoding.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kRemedy = "save it as plain text in UTF-8";

void append_utf8(std::string& text, char32_t code) {
  constexpr unsigned kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kLeads[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 63));
}

std::string from_utf16(std::string_view bytes, bool big_endian, const std::string& path) {
  const auto broken = [&] { return Error(Failure::kUsage, path + ": broken UTF-16", kRemedy); };
  const auto next = [&]() -> char32_t {
    if (bytes.size() < 2) throw broken();
    const auto high = static_cast<unsigned char>(bytes[big_endian ? 0 : 1]);
    const auto low = static_cast<unsigned char>(bytes[big_endian ? 1 : 0]);
    bytes.remove_prefix(2);
    return high * 256U + low;
  };
  std::string text;
  while (!bytes.empty()) {
    char32_t code = next();
    if (code >= 0xd800 && code < 0xe000) {
      const char32_t second = next();
      if (code >= 0xdc00 || second < 0xdc00 || second >= 0xe000) throw broken();
      code = 0x10000 + ((code - 0xd800) << 10) + (second - 0xdc00);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes, const std::string& path) {
  if (bytes.size() < 2) return std::string(bytes);
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return from_utf16(bytes, true, path);
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return from_utf16(bytes, false, path);
  return std::string(bytes);
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& path) {
  std::string text = to_utf8(bytes, path);
  text = replace_all(text, "\ufeff", "");  // Files joined with cat have marks in the middle too.
  text = replace_all(text, "\u00a0", " ");
  text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");

  const auto control =
      std::ranges::find_if(text, [](char c) { return is_control(c) && c != '\t' && c != '\n'; });
  if (control == text.end()) return text;
  const auto line = 1 + std::count(text.begin(), control, '\n');
  throw Error(Failure::kUsage,
              fmt::format("{}:{}: control character {:#04x}", path, line, int{*control}), kRemedy);
}

std::string expand_indentation(std::string_view text, std::size_t columns) {
  std::string result;
  std::size_t line_start = 0;
  bool indenting = true;
  for (const char c : text) {
    if (c == '\t' && indenting) {
      result.append(columns - (result.size() - line_start) % columns, ' ');
      continue;
    }
    result += c;
    indenting = c == '\n' || (indenting && c == ' ');
    if (c == '\n') line_start = result.size();
  }
  return result;
}

}  // namespace stage
