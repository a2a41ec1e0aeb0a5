#include "core/layouts/file_name.h"

#include <algorithm>

#include "core/layouts/names.h"
#include "core/settings/text.h"

namespace stage {
namespace {

constexpr std::string_view kDigits = "0123456789";

// How surely the number stem[start, end) is the step. 0 if it is not.
int weight_as_step(std::string_view stem, std::size_t start, std::size_t end) {
  const bool is_whole_part = end + 1 < stem.size() && stem[end] == '.' && is_digit(stem[end + 1]);
  const bool is_fraction = start >= 2 && stem[start - 1] == '.' && is_digit(stem[start - 2]);
  const bool has_unit = end < stem.size() && kLetters.find(stem[end]) != kLetters.npos;
  if (is_whole_part || is_fraction || has_unit) return 0;
  if (start == 0) return 1;
  std::string_view before = stem.substr(0, start);
  const char separator = before.back();
  const bool is_joined = kLetters.find(separator) != kLetters.npos;
  if (!is_joined) before.remove_suffix(1);
  const std::string_view word = before.substr(before.find_last_not_of(kLetters) + 1);
  if (has_word(word, {"step", "steps", "iter", "iteration"})) return 3;
  if (is_step_prefix(word)) return 2;
  if (is_joined || separator == '=' || has_word(word, {"rank", "seed", "fold", "loss", "acc"}))
    return 0;
  return 1;
}

}  // namespace

std::optional<FileName> parse_file_name(std::string_view name,
                                        const std::vector<std::string_view>& extensions) {
  const auto extension =
      std::ranges::find_if(extensions, [&](std::string_view one) { return name.ends_with(one); });
  if (extension == extensions.end() || name.starts_with('.')) return std::nullopt;
  const std::string_view stem = name.substr(0, name.size() - extension->size());
  FileName parsed{.series = std::string(stem)};
  if (stem.find("-of-") != stem.npos) return std::nullopt;  // A shard.
  int best = 1;
  for (std::size_t start = stem.find_first_of(kDigits); start != stem.npos;) {
    const std::size_t end = std::min(stem.find_first_not_of(kDigits, start), stem.size());
    const std::optional<std::int64_t> number = whole_number(stem.substr(start, end - start));
    const int weight = weight_as_step(stem, start, end);
    if (number && weight >= best) {
      best = weight;
      parsed = {std::string(stem.substr(0, start)), number};
    }
    start = stem.find_first_of(kDigits, end);
  }
  // In "epoch3_step400" the epoch is no part of what the series has in common.
  if (parsed.step && best == 3) std::erase_if(parsed.series, is_digit);
  return parsed;
}

bool names_lone_checkpoint(std::string_view series) {
  return has_word(series, {"checkpoint", "ckpt", "snapshot", "last", "latest", "best"});
}

}  // namespace stage
