#include "core/formats/python_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

namespace stage {
namespace {

using nlohmann::json;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kEscapeBytes = 6;  // As in \u00e9.

struct Word {
  std::string_view text;
  std::optional<double> number;
};

constexpr std::array<Word, 4> kWords = {{{"null", std::nullopt},
                                         {"NaN", std::numeric_limits<double>::quiet_NaN()},
                                         {"Infinity", kInfinity},
                                         {"-Infinity", -kInfinity}}};

// Standard JSON, in which each of kWords has become null.
struct Standardized {
  std::string text;
  std::deque<const Word*> nulls;  // In order.
};

// Whether `text` begins with the escape of a code unit among the 1024 from `first`.
bool begins_with_surrogate(std::string_view text, unsigned first) {
  if (text.size() < kEscapeBytes || !text.starts_with("\\u")) return false;
  unsigned unit = 0;
  std::from_chars(&text[2], &text[2] + 4, unit, 16);
  return unit >= first && unit < first + 0x400;
}

// Moves the string at the front of `rest` to `out`.
void move_string(std::string_view& rest, std::string& out) {
  const auto move = [&](std::size_t count) {
    out += rest.substr(0, count);
    rest.remove_prefix(std::min(count, rest.size()));
  };
  move(1);
  while (!rest.empty() && rest.front() != '"') {
    const bool is_high = begins_with_surrogate(rest, 0xd800);
    if (is_high && begins_with_surrogate(rest.substr(kEscapeBytes), 0xdc00)) {
      move(2 * kEscapeBytes);
    } else if (is_high || begins_with_surrogate(rest, 0xdc00)) {
      out += "\\ufffd";
      rest.remove_prefix(kEscapeBytes);
    } else {
      move(rest.front() == '\\' ? 2 : rest.find_first_of("\"\\"));
    }
  }
  move(1);
}

Standardized standardize(std::string_view rest) {
  Standardized result;
  result.text.reserve(rest.size());
  // The builder gives up before it has seen more nulls than this.
  while (!rest.empty() && result.nulls.size() <= kMaxJsonValues) {
    const auto word =
        std::ranges::find_if(kWords, [&](const Word& one) { return rest.starts_with(one.text); });
    if (word != kWords.end()) {
      result.text += "null";
      result.nulls.push_back(&*word);
      rest.remove_prefix(word->text.size());
    } else if (rest.front() == '"') {
      move_string(rest, result.text);
    } else {
      result.text += rest.front();
      rest.remove_prefix(1);
    }
  }
  return result;
}

// Builds a value from the parser's events, within the bounds.
class Builder final : public json::json_sax_t {
 public:
  explicit Builder(std::deque<const Word*> nulls) : nulls_(std::move(nulls)) {}

  bool null() override {
    if (nulls_.empty()) return false;
    const std::optional<double> number = nulls_.front()->number;
    nulls_.pop_front();
    return add(number ? json(*number) : json());
  }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (open_.back()->contains(name)) repeated_key = name;
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

  json root;
  bool is_past_bounds = false;
  std::optional<std::string> repeated_key;

 private:
  bool add(json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    is_past_bounds = ++values_ > kMaxJsonValues;
    return !is_past_bounds;
  }

  bool open(json container) {
    if (!add(std::move(container))) return false;
    open_.push_back(slot_);
    is_past_bounds = open_.size() > kMaxJsonDepth;
    return !is_past_bounds;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::deque<const Word*> nulls_;
  std::vector<json*> open_;
  json* slot_ = &root;  // Where the next value goes, unless it is an array's.
  std::size_t values_ = 0;
};

}  // namespace

std::string past_json_bounds() {
  return "has JSON that is too large or too deep to check: more than " +
         std::to_string(kMaxJsonBytes) + " bytes, " + std::to_string(kMaxJsonValues) +
         " values or " + std::to_string(kMaxJsonDepth) + " levels";
}

std::optional<json> parse_python_json(std::string_view text, bool* is_past_bounds,
                                      std::optional<std::string>* repeated_key) {
  if (is_past_bounds != nullptr) *is_past_bounds = text.size() > kMaxJsonBytes;
  // The parser would take a NUL, such as a crash leaves, for the end of the text.
  if (text.size() > kMaxJsonBytes || text.find('\0') != std::string_view::npos) return std::nullopt;

  Standardized standard = standardize(text);
  Builder builder(std::move(standard.nulls));
  const bool is_parsed = json::sax_parse(standard.text, &builder);
  if (is_past_bounds != nullptr) *is_past_bounds = builder.is_past_bounds;
  if (repeated_key != nullptr) *repeated_key = builder.repeated_key;
  if (!is_parsed) return std::nullopt;
  return std::make_optional<json>(std::move(builder.root));
}

}  // namespace stage
