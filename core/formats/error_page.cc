#include "core/formats/error_page.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "core/formats/python_json.h"

namespace stage {
namespace {

// A longer file that begins as a page does is rather a corpus of them.
constexpr std::uint64_t kLongestPageBytes = 8 << 20;

constexpr auto kPageTags =
    std::to_array<std::string_view>({"<!doctype html", "<html", "<head", "<body", "<title", "<meta",
                                     "<script", "<h1", "<error", "<errorresponse"});
constexpr auto kStatusKeys =
    std::to_array<std::string_view>({"code", "status", "statuscode", "documentation_url"});
constexpr auto kErrorLines = std::to_array<std::string_view>(
    {"not found", "entry not found", "repository not found", "revision not found", "file not found",
     "page not found", "invalid username or password", "invalid credentials", "access to model",
     "access denied", "unauthorized", "forbidden", "too many requests", "internal server error",
     "bad gateway", "service unavailable", "gateway timeout", "error code:", "error:"});

void drop_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// Whether `text` begins with one of `words`, which its end or one of `ends` follows.
bool begins_with_word(std::string_view text, std::span<const std::string_view> words,
                      std::string_view ends) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return text == word ||
           (text.starts_with(word) && ends.find(text[word.size()]) != std::string_view::npos);
  });
}

bool is_error_markup(std::string_view text) {
  while (text.starts_with("<?xml") || text.starts_with("<!--")) {
    const std::string_view end = text[1] == '?' ? "?>" : "-->";
    if (text.find(end) == std::string_view::npos) return false;
    text.remove_prefix(text.find(end) + end.size());
    drop_any(text, " \t\r\n");
  }
  return begins_with_word(text, kPageTags, "> \t\r\n");
}

bool is_error_json(std::string_view text) {
  const nlohmann::json body = parse_python_json(text).value_or(nullptr);
  // A result may have such keys too, but with numbers or among other data.
  const auto says = [&](std::string_view key) {
    const auto value = body.find(key);
    return value != body.end() && !value->empty() &&
           (value->is_string() || value->is_object() ||
            (value->is_array() && !value->front().is_number()));
  };
  const bool is_bare =
      body.size() == 1 ||
      std::ranges::any_of(kStatusKeys, [&](std::string_view key) { return body.contains(key); });
  return says("error") || says("errors") || (is_bare && (says("message") || says("detail")));
}

bool is_error_line(std::string_view text) {
  if (text.find('\n') < text.find_last_not_of("\r\n")) return false;
  drop_any(text, "0123456789: ");  // The status.
  return begins_with_word(text, kErrorLines, ".:! \r\n");
}

}  // namespace

bool is_error_page(std::string_view head, std::uint64_t size) {
  if (size > kLongestPageBytes || head.find('\0') != std::string_view::npos) return false;
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string_view text = lower;
  drop_any(text, "\xef\xbb\xbf \t\r\n");
  return is_error_markup(text) ||
         (size == head.size() && (is_error_json(text) || is_error_line(text)));
}

}  // namespace stage
