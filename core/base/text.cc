#include "core/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <numeric>
#include <utility>

namespace stage {
namespace {

constexpr std::size_t kQuotedMaxBytes = 120;

// The Levenshtein distance: how many characters must be added, removed or replaced.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (c == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

// The program never calls setlocale(), so the functions of <cctype> know only ASCII.
bool is_word(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || others.find(c) != others.npos;
  });
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view trim(std::string_view text) {
  return boost::trim_copy_if(
      text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  return boost::replace_all_copy(std::string(text), from, to);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of(separators));
    if (!part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

std::string join_list(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string quote(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text.substr(0, kQuotedMaxBytes)) quoted += is_control(c) ? '?' : c;
  return quoted + (text.size() > kQuotedMaxBytes ? "...'" : "'");
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string lower = lower_case(word);
  const auto distance = [&](const std::string& choice) { return edit_distance(lower, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest == choices.end()) return {};
  const bool near = distance(*nearest) <= (std::max(lower.size(), nearest->size()) + 1) / 2 ||
                    nearest->starts_with(lower);
  return (near ? "did you mean " + quote(*nearest) + "? The" : "the") + " choices are " +
         join_list(choices);
}

}  // namespace stage
