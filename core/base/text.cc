#include "core/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

namespace stage {
namespace {

constexpr std::size_t kQuotedMaxBytes = 120;
constexpr std::size_t kChoicesMaxBytes = 70;
constexpr std::size_t kMaxSuggestions = 3;

// How many characters must be added, removed, replaced or swapped with a neighbour to turn `a` into
// `b`. With `may_be_part`, it is the least distance to any part of `b`.
std::size_t edit_distance(std::string_view a, std::string_view b, bool may_be_part) {
  std::vector<std::size_t> row(b.size() + 1);
  if (!may_be_part) std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = above[j] + (a[i] == b[j] ? 0 : 1);
      row[j + 1] = std::min({replaced, above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j])
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return may_be_part ? std::ranges::min(row) : row.back();
}

// Returns how unlikely it is that `choice` was meant by `word`, or nothing if it cannot have been.
// A few slips in the whole word are likelier than that only a part of it was typed.
std::optional<std::size_t> remoteness(const std::string& word, const std::string& choice) {
  constexpr std::size_t kShortestPart = 3;
  const std::size_t length = std::max(word.size(), choice.size());
  const std::size_t slips = edit_distance(word, choice, false);
  if (slips <= std::max(length / 3, std::min<std::size_t>(length / 2, 2))) return slips;
  if (choice.size() > kShortestPart && word.find(choice) != word.npos) return 2 * kQuotedMaxBytes;
  if (word.size() < kShortestPart && !choice.starts_with(word)) return std::nullopt;
  const std::size_t slips_in_part = edit_distance(word, choice, true);
  if (slips_in_part > word.size() / 5) return std::nullopt;
  return kQuotedMaxBytes + slips_in_part;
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

std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string lower = lower_case(word.substr(0, kQuotedMaxBytes));
  std::map<std::size_t, std::vector<std::string>> by_remoteness;
  for (const std::string& choice : choices) {
    const std::optional<std::size_t> far = remoteness(lower, lower_case(choice));
    if (!far) continue;
    std::vector<std::string>& equals = by_remoteness[*far];
    if (equals.size() < kMaxSuggestions && std::ranges::count(equals, choice) == 0)
      equals.push_back(choice);
  }
  return by_remoteness.empty() ? std::vector<std::string>() : by_remoteness.begin()->second;
}

std::string did_you_mean(const std::vector<std::string>& names) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote);
  return names.empty() ? "" : "did you mean " + join_list(quoted, " or ") + "?";
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  std::string question = did_you_mean(nearest(word, choices));
  std::vector<std::string> listed;
  for (const std::string& choice : choices) {
    if (join_list(listed).size() < kChoicesMaxBytes) listed.push_back(choice);
  }
  const bool are_all = listed.size() == choices.size();
  if (choices.empty() || (!question.empty() && !are_all)) return question;
  return (question.empty() ? "the" : question + " The") +
         (are_all ? " choices are " : " choices include ") + join_list(listed);
}

}  // namespace stage
