#include "core/layouts/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "core/base/text.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::size_t kDigitsMax = 18;

// Names a metric by the text before its number: "val_loss" for "model-val_loss_", or else "score".
std::string metric_named_by(const std::string& text) {
  const std::vector<std::string> words = words_in(text);
  if (words.empty()) return "score";
  const std::string split = words.size() > 1 ? words[words.size() - 2] : "";
  if (is_one_of(split, {"val", "valid", "validation", "dev"})) return "val_" + words.back();
  return is_one_of(split, {"eval", "test", "train"}) ? split + "_" + words.back() : words.back();
}

}  // namespace

std::optional<std::int64_t> parse_digits(std::string_view text) {
  if (text.size() > kDigitsMax || text.starts_with('-')) return std::nullopt;
  return whole_number<std::int64_t>(text);
}

std::optional<std::int64_t> number_between(std::string_view name, std::string_view prefix,
                                           std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  if (!name.ends_with(suffix)) return std::nullopt;
  return parse_digits(name.substr(0, name.size() - suffix.size()));
}

bool matches_glob(const std::string& glob, const std::string& name) {
  return ::fnmatch(glob.c_str(), name.c_str(), FNM_PERIOD) == 0;
}

std::map<std::string, double> fields_in(std::string_view name) {
  std::map<std::string, double> fields;
  for (std::size_t sign = name.find('='); sign != name.npos; sign = name.find('=')) {
    std::string_view key = name.substr(0, sign);
    key.remove_prefix(key.find_last_of("-,") + 1);
    key.remove_prefix(std::min(key.find_first_not_of("_."), key.size()));
    name.remove_prefix(sign + 1);
    double value = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), value);
    if (error != std::errc()) continue;
    if (!key.empty()) fields.emplace(key, value);
    name.remove_prefix(end - name.data());
  }
  return fields;
}

std::optional<std::int64_t> step_field_in(std::string_view name) {
  const std::map<std::string, double> fields = fields_in(name);
  const auto step = std::ranges::find_if(fields, [](const auto& field) {
    return field.first == "step" || field.first.ends_with("global_step");
  });
  if (step == fields.end() || !(step->second >= 0 && step->second < 1e18)) return std::nullopt;
  return static_cast<std::int64_t>(step->second);
}

std::map<std::string, double> metrics_in(std::string_view name) {
  std::map<std::string, double> fields = fields_in(name);
  std::erase_if(fields, [](const auto& field) {
    return field.first.ends_with("step") || field.first.ends_with("epoch") ||
           field.first == "consumed_samples";
  });
  const ParsedName parsed = parse_name(name);
  std::size_t start = 0;
  for (const NameNumber& number : parsed.numbers) {
    const std::string before = parsed.finished.substr(start, number.start - start);
    start = number.start + number.size;
    if (number.kind != NumberKind::kMetric || before.ends_with('=')) continue;
    const std::string_view text = parsed.text_of(number);
    std::from_chars(text.data(), text.data() + text.size(), fields[metric_named_by(before)]);
  }
  return fields;
}

std::string base_name(std::string_view path) {
  std::vector<std::string> names = split(path, "/\\");
  std::erase(names, ".");
  return names.empty() || names.back() == ".." ? "" : names.back();
}

}  // namespace stage
