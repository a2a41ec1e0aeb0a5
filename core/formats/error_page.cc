#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "core/base/text.h"
#include "core/formats/file_checks.h"
#include "core/formats/python_json.h"

namespace stage {
namespace {

// A longer file that begins like a web page is more likely a corpus of pages.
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

// Whether `text` is one of `words`, or begins with one of them and then a character of `ends`.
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
  // A file of results may have such keys too, but with numbers in them or among other data.
  const auto says = [&](std::string_view key) {
    const nlohmann::json& value = json_field(body, key);
    return !value.empty() && (value.is_string() || value.is_object() ||
                              (value.is_array() && !value.front().is_number()));
  };
  const bool is_bare =
      body.size() == 1 ||
      std::ranges::any_of(kStatusKeys, [&](std::string_view key) { return body.contains(key); });
  return says("error") || says("errors") || (is_bare && (says("message") || says("detail")));
}

bool is_error_line(std::string_view text) {
  if (text.find('\n') < text.find_last_not_of("\r\n")) return false;
  drop_any(text, "0123456789: ");  // An HTTP status may come first.
  return begins_with_word(text, kErrorLines, ".:! \r\n");
}

}  // namespace

bool is_error_page(std::string_view head, std::uint64_t size) {
  if (size > kLongestPageBytes || head.find('\0') != std::string_view::npos) return false;
  const std::string lower = lower_case(head);
  std::string_view text = lower;
  drop_any(text, "\xef\xbb\xbf \t\r\n");
  return is_error_markup(text) ||
         (size == head.size() && (is_error_json(text) || is_error_line(text)));
}

}  // namespace stage
