#include "policies/numbered_parts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::size_t kMissingPartsMax = 4096;

// The files whose names differ only in the numbers of their parts, for one of those numbers.
struct PartSeries {
  std::string before;  // One file's path before the number, and after it.
  std::string after;
  std::size_t digits = 0;
  std::optional<std::int64_t> count;  // If the names state it.
  bool starts_at_zero = false;        // If false, it starts at 0 or 1.
  std::set<std::int64_t> present;
};

// The number of parts, if the name states it: after the part's number as in "2-of-39", or before it
// as in "world_size_16_rank_8".
std::optional<std::int64_t> stated_count(const ParsedName& name, std::size_t slot) {
  const auto is_count = [&](std::size_t i, Words labels) {
    if (i >= name.numbers.size() || name.numbers[i].kind != NumberKind::kPartCount) return false;
    const std::string_view before =
        std::string_view(name.finished).substr(0, name.numbers[i].start);
    return std::ranges::any_of(labels,
                               [&](std::string_view label) { return before.ends_with(label); });
  };
  if (is_count(slot + 1, {"of-", "of_", "of.", "of=", "of "})) return name.numbers[slot + 1].value;
  if (is_count(slot - 1, {"world_size_"})) return name.numbers[slot - 1].value;
  return std::nullopt;
}

bool is_model_file(const std::string& path) {
  const std::string_view name = last_name(path);
  if (name.find(".data-") != name.npos) return true;  // A shard of TensorFlow's.
  if (!may_hold_tensors(name)) return false;
  if (role_of(name) != FileRole::kWeights || name.ends_with(".gguf")) return true;
  if (names_data(name) || has_word(name, {"train", "test", "val", "valid", "validation"}))
    return false;
  return names_model(name) || has_word(name, {"consolidated"}) ||
         (name.ends_with(".safetensors") && !names_data(path));
}

void add_to_series(const std::string& path, std::map<std::string, PartSeries>& all) {
  const std::size_t folder_size = path.rfind('/') + 1;
  const ParsedName name = parse_name(std::string_view(path).substr(folder_size));
  if (name.is_temporary) return;
  std::string family = path.substr(0, folder_size) + name.shape;
  for (const NameNumber& number : name.numbers) {
    if (number.kind != NumberKind::kPart) family.append("/").append(name.text_of(number));
  }
  for (std::size_t slot = 0; slot < name.numbers.size(); ++slot) {
    const NameNumber& number = name.numbers[slot];
    const std::string before = path.substr(0, folder_size + number.start);
    const std::vector<std::string> words = words_in(before);
    const std::string label = words.empty() ? "" : words.back();
    const std::optional<std::int64_t> count = stated_count(name, slot);
    // A pipeline stage holds only some layers, so a layer's folder has only some "pp" ranks.
    if (number.kind != NumberKind::kPart || before.ends_with("pp-rank-") ||
        (!count && !label.ends_with("rank") && !is_one_of(label, {"consolidated", "shard"})))
      continue;
    PartSeries& series = all[family + "/" + std::to_string(slot)];
    if (series.present.empty()) {
      series = {before, path.substr(before.size() + number.size),
                name.text_of(number).starts_with('0') ? number.size : 1, count,
                !count || label.ends_with("rank") || label == "data"};
    }
    series.present.insert(number.value);
  }
}

}  // namespace

bool may_be_numbered_part(std::string_view path) {
  const std::string_view name = last_name(path);
  return !name.starts_with('.') && (may_hold_tensors(name) || name.find("-of-") != name.npos);
}

std::vector<MissingPart> missing_parts(const std::vector<std::string>& paths) {
  std::map<std::string, PartSeries> all;
  for (const std::string& path : paths) {
    if (may_be_numbered_part(path)) add_to_series(path, all);
  }
  std::vector<MissingPart> missing;
  for (const auto& [family, series] : all) {
    const std::int64_t highest = *series.present.rbegin();
    const bool has_zero = series.present.contains(0);
    // Without a stated count, "ranks" that do not start at 0 may be the ranks of LoRA adapters.
    if (!series.count && !has_zero) continue;
    const std::int64_t first =
        has_zero || (series.starts_at_zero && highest != series.count) ? 0 : 1;
    const std::int64_t end = series.count ? first + *series.count : highest;
    const bool is_of_model = is_model_file(series.before + "0" + series.after);
    if (!series.count && !is_of_model) continue;
    const std::size_t limit = missing.size() + kMissingPartsMax;
    for (std::int64_t part = first; part < end && missing.size() < limit; ++part) {
      if (series.present.contains(part)) continue;
      std::string digits = std::to_string(part);
      digits.insert(0, series.digits - std::min(series.digits, digits.size()), '0');
      missing.push_back({series.before + digits + series.after, is_of_model});
    }
    if (missing.size() > 2 * kMissingPartsMax) break;
  }
  return missing;
}

}  // namespace stage
