#pragma once

#include <string>
#include <string_view>
#include <vector>

// Functions on short texts, such as what people type. They know only ASCII.

namespace stage {

inline constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
inline constexpr std::string_view kDecimalDigits = "0123456789";
inline constexpr std::string_view kHexDigits = "0123456789abcdef";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

// Whether `text` is not empty and has only the given `characters`.
inline bool has_only(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == text.npos;
}

// Whether `text` is not empty and has only letters, digits and the characters of `others`.
bool is_word(std::string_view text, std::string_view others);

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Returns the parts between any of `separators`, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join_list(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Returns `text` in quotes for a message, shortened if it is long, and with '?' for control
// characters.
std::string quote(std::string_view text);

// Returns up to three of the `choices` that the user may have meant by `word`, the likeliest first.
// These differ from it by a few slips or in case, or else one contains the other.
std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& choices);

// Returns a question such as "did you mean 'a' or 'b'?", or the empty string for no `names`.
std::string did_you_mean(const std::vector<std::string>& names);

// Returns the remedy for an unknown `word`. It lists the `choices`, and suggests the nearest of
// them if the word looks like a slip.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

}  // namespace stage
