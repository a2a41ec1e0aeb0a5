#pragma once

#include <string>
#include <string_view>
#include <vector>

// Helpers for words that people type. They know ASCII alone and ignore the locale.

namespace stage {

inline constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

// Whether `text` is not empty and has only letters, digits and the characters of `others`.
bool is_word(std::string_view text, std::string_view others);

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// The parts between any of `separators`, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join_list(const std::vector<std::string>& parts, std::string_view separator = ", ");

// `text` in quotes for a message: shortened if long, and with '?' for control characters.
std::string quote(std::string_view text);

// A remedy for the unknown `word`: the nearest of `choices` if it is near, and all of them.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

}  // namespace stage
