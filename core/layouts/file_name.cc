#include "core/layouts/file_name.h"

#include <algorithm>

#include "core/layouts/names.h"
#include "core/settings/text.h"

namespace stage {
namespace {

// What a run of digits in a name is. From kAlone on it may be the step, the later the more surely.
enum class Role { kInName, kInMetric, kAlone, kEpoch, kStep };

bool is_letter(char c) { return kLetters.find(c) != kLetters.npos; }

Role role_of(std::string_view stem, std::size_t start, std::size_t end) {
  const bool is_whole_part = end + 1 < stem.size() && stem[end] == '.' && is_digit(stem[end + 1]);
  const bool is_fraction = start >= 2 && stem[start - 1] == '.' && is_digit(stem[start - 2]);
  if (is_whole_part || is_fraction) return Role::kInMetric;
  if (end < stem.size() && is_letter(stem[end])) return Role::kInName;
  if (start == 0) return Role::kAlone;
  const char before = stem[start - 1];
  const std::string_view head = stem.substr(0, is_letter(before) ? start : start - 1);
  const std::string_view word = head.substr(head.find_last_not_of(kLetters) + 1);
  if (has_word(word, {"step", "steps", "iter", "iteration"})) return Role::kStep;
  if (is_step_prefix(word)) return Role::kEpoch;
  if (has_word(word, {"loss", "acc"}) || before == '=') return Role::kInMetric;
  return is_letter(before) || has_word(word, {"rank", "seed", "fold"}) ? Role::kInName
                                                                       : Role::kAlone;
}

}  // namespace

std::optional<FileName> parse_file_name(std::string_view name,
                                        const std::vector<std::string_view>& extensions) {
  const auto extension =
      std::ranges::find_if(extensions, [&](std::string_view one) { return name.ends_with(one); });
  const bool is_shard = name.find("-of-") != name.npos;
  if (extension == extensions.end() || name.starts_with('.') || is_shard) return std::nullopt;
  const std::string_view stem = name.substr(0, name.size() - extension->size());
  FileName parsed{.series = std::string(stem)};
  std::string common;  // The name so far, without the numbers that change from save to save.
  Role best = Role::kAlone;
  std::size_t end = 0;
  for (std::size_t start = stem.find_first_of(kDigits); start != stem.npos;
       start = stem.find_first_of(kDigits, end)) {
    common += stem.substr(end, start - end);
    end = std::min(stem.find_first_not_of(kDigits, start), stem.size());
    const std::string_view digits = stem.substr(start, end - start);
    const Role role = role_of(stem, start, end);
    if (role >= best && whole_number(digits)) {
      best = role;
      parsed = {common, whole_number(digits)};
    }
    if (role == Role::kInName || role == Role::kAlone) common += digits;
  }
  return parsed;
}

bool names_lone_checkpoint(std::string_view series) {
  return has_word(series, {"checkpoint", "ckpt", "snapshot", "last", "latest", "best"});
}

}  // namespace stage
