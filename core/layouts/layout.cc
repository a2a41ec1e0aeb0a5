#include "core/layouts/layout.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

constexpr std::string_view kEpochField = "{epoch}";
constexpr std::string_view kStepField = "{step}";
constexpr std::string_view kBeside = "../";

// Matches the rest of `name`, from `at`. A count takes a whole run of digits. `tries` bounds the
// work for a pattern with many stars.
bool match_from(std::string_view pattern, std::string_view name, std::size_t at,
                PatternMatch& found, int& tries) {
  while (!pattern.empty()) {
    if (pattern.front() == '*') {
      for (std::size_t end = name.size() + 1; end-- > at && --tries > 0;) {
        if (match_from(pattern.substr(1), name, end, found, tries)) return true;
      }
      return false;
    }
    if (at == name.size()) return false;
    std::size_t taken = 1;
    if (pattern.front() == '{') {
      const std::string_view digits =
          name.substr(at, name.find_first_not_of(kDecimalDigits, at) - at);
      if (!parse_digits(digits) || (at > 0 && is_digit(name[at - 1]))) return false;
      (pattern.starts_with(kStepField) ? found.step : found.epoch) = digits;
      at += digits.size() - 1;
      taken = pattern.find('}') + 1;
    } else if (pattern.front() == '[' && pattern.find(']', 2) != pattern.npos) {
      taken = pattern.find(']', 2) + 1;
      if (!matches_glob(std::string(pattern.substr(0, taken)), std::string(1, name[at])))
        return false;
    } else if (pattern.front() != '?' && pattern.front() != name[at]) {
      return false;
    }
    pattern.remove_prefix(taken);
    ++at;
  }
  return at == name.size();
}

// A term is a path, or ":KEY" for a key in a torch file. A "!" before it asks for its absence.
bool shows_term(std::string_view term, const Entries& own, const Entries& beside) {
  if (term.starts_with('!')) return !shows_term(term.substr(1), own, beside);
  if (term.starts_with(kBeside)) return !beside.expand(term.substr(kBeside.size())).empty();
  if (!term.starts_with(':')) return !own.expand(term).empty();
  return own.torch_state("")[term.substr(1)].exists();
}

// Whether any of the signs holds. A sign is a list of terms joined by "&", which must all hold.
bool shows_any(const std::vector<std::string>& signs, const Entries& own, const Entries& beside) {
  return std::ranges::any_of(signs, [&](const std::string& sign) {
    return std::ranges::all_of(split(sign, "&"), [&](const std::string& term) {
      return shows_term(trim(term), own, beside);
    });
  });
}

}  // namespace

Key PatternMatch::key() const {
  if (epoch.empty() || step.empty()) return {{}, parse_digits(step.empty() ? epoch : step)};
  return {parse_digits(epoch), parse_digits(step)};
}

std::optional<PatternMatch> Layout::match(std::string_view entry) const {
  for (const std::string& pattern : patterns) {
    PatternMatch found;
    int tries = 100'000;
    if (entry.starts_with('.') == pattern.starts_with('.') &&
        match_from(pattern, entry, 0, found, tries))
      return found;
  }
  return std::nullopt;
}

bool Layout::has_signature(const Entries& own, const Entries& beside) const {
  return shows_any(signature, own, beside) || (code.recognises != nullptr && code.recognises(own));
}

bool Layout::has_signs(const Entries& own, const Entries& beside) const {
  return shows_any(signs, own, beside);
}

bool Layout::may_have_begun(const Entries& own) const {
  return !first_files.empty() && std::ranges::all_of(own.names(), [&](const std::string& entry) {
    return std::ranges::any_of(first_files,
                               [&](const std::string& glob) { return matches_glob(glob, entry); });
  });
}

std::string Layout::filled(std::string_view text, const FoundCheckpoint& checkpoint) const {
  if (text.find('{') == text.npos) return std::string(text);
  const PatternMatch counts = match(checkpoint.name).value_or(PatternMatch());
  return replace_all(
      replace_all(replace_all(text, kStepField, counts.step), kEpochField, counts.epoch), "{name}",
      checkpoint.name);
}

std::string Layout::path_for(std::string_view path, const FoundCheckpoint& checkpoint) const {
  if (!path.starts_with(kBeside)) return join(checkpoint.entry, filled(path, checkpoint));
  return join(parent_of(checkpoint.entry), filled(path.substr(kBeside.size()), checkpoint));
}

FoundCheckpoint Layout::checkpoint_at(const std::string& folder, const std::string& entry,
                                      Key key) const {
  return {.layout = this,
          .folder = folder,
          .name = entry,
          .entry = entry,
          .members = {entry},
          .key = key,
          .label = key.is_set() ? Label::kStrong : Label::kNone};
}

}  // namespace stage
