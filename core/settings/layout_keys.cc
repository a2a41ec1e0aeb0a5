#include "core/settings/layout_keys.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array<std::string_view, 2> kCounts{"{epoch}", "{step}"};
constexpr const char* kWildcards = "*?[";
constexpr const char* kNone = "none";

[[noreturn]] void refuse(std::string_view text, const std::string& cause, std::string remedy) {
  throw Error(Failure::kUsage, quote(text) + " " + cause, std::move(remedy));
}

bool has_any(std::string_view text, const char* characters) {
  return text.find_first_of(characters) != text.npos;
}

std::string without_counts(std::string_view text) {
  return replace_all(replace_all(text, kCounts[0], ""), kCounts[1], "");
}

// Takes back what an earlier layer set.
bool is_none(Assignment& value) {
  if (lower_case(value.text) == kNone) value.text = kNone;
  return value.text == kNone;
}

// A pattern is often pasted from the format string that makes the name, as in {step:06d}.
std::string without_number_format(std::string text) {
  for (const std::string_view count : kCounts) {
    const std::size_t start = text.find(std::string(count.substr(0, count.size() - 1)) + ":");
    const std::size_t end = text.find('}', start);
    if (end != text.npos) text.replace(start, end + 1 - start, count);
  }
  return text;
}

// A pattern may have a comma in it, so only one with a space after it ends an item.
std::vector<std::string> items_in(std::string_view list) {
  return split(replace_all(list, ", ", "\n"), "\n");
}

std::string described_path(std::string_view typed) {
  const std::string path = join_list(split_path(without_number_format(std::string(typed))), "/");
  const bool is_beside = path.starts_with("../");
  const std::string rest = is_beside ? path.substr(3) : path;
  if (typed.starts_with('/') || rest.empty() || !is_tidy_relative(rest) ||
      (is_beside && has_any(rest, "/"))) {
    refuse(typed, "is neither in a save nor beside it",
           "write it like weights.pt, or like ../{name}.done");
  }
  if (has_any(replace_all(without_counts(rest), "{name}", ""), "{}"))
    refuse(typed, "has an unknown field", "the fields are {name}, {epoch} and {step}");
  return path;
}

std::string path_in_save(std::string_view typed) {
  std::string path = described_path(typed);
  if (!path.starts_with("../")) return path;
  if (!has_any(path, "{"))
    refuse(typed, "would be shared by all saves", "put {name} or {step} in it");
  if (has_any(path, kWildcards))
    refuse(typed, "has a wildcard where none can be", "use one only for a path in the save");
  return path;
}

std::string one_file(std::string_view typed) {
  if (has_any(typed, kWildcards)) refuse(typed, "has a wildcard", "name one file");
  return path_in_save(typed);
}

std::string one_sign(std::string_view typed) {
  std::vector<std::string> terms;
  for (const std::string& part : split(typed, "&")) {
    const std::string_view term = trim(part);
    const std::string negation = term.starts_with('!') ? "!" : "";
    const std::string_view subject = term.substr(negation.size());
    terms.push_back(negation +
                    (subject.starts_with(':') ? std::string(subject) : described_path(subject)));
  }
  if (terms.empty()) refuse(typed, "names no file", "write it like state.json & weights.pt");
  return join_list(terms, " & ");
}

std::string one_pattern(std::string_view typed) {
  const std::vector<std::string> names = split_path(without_number_format(std::string(typed)));
  if (names.size() != 1 || typed.starts_with('/') || names.front() == "..")
    refuse(typed, "is not one name", "give the name of a save without the folder of its run");
  const std::string& pattern = names.front();
  const std::string rest = without_counts(pattern);
  if (has_any(rest, "{}")) {
    refuse(typed, "has an unknown field",
           "write {step} or {epoch} for a count, and * for any other part");
  }
  for (const std::string_view count : kCounts) {
    if (pattern.find(count) != pattern.rfind(count))
      refuse(typed, "has " + std::string(count) + " twice", "write * for one of them");
  }
  if (!rest.empty() && rest.find_first_not_of("*?") == rest.npos)
    refuse(typed, "would take almost anything for a save", "spell out a part of the name");
  return pattern;
}

void read_each(Assignment& value, std::string (*read)(std::string_view)) {
  if (is_none(value)) return;
  std::vector<std::string> items;
  for (const std::string& item : split(value.text, ",")) {
    if (!trim(item).empty()) items.push_back(read(trim(item)));
  }
  if (items.empty()) refuse(value.text, "names no file", "write it like [weights.pt, config.json]");
  value.text = join_list(items);
}

// The colon of "FILE:KEY".
std::size_t key_colon(const std::string& step) { return step.find(':', step.rfind('}') + 1); }

void check_counts_are_known(const FieldMap& fields, const LayoutDescription& layout) {
  for (const std::string_view count : kCounts) {
    const auto has_it = [&](const std::string& text) { return text.find(count) != text.npos; };
    if (std::ranges::any_of(layout.patterns, has_it)) {
      if (count == kCounts[1] && !layout.step_file.empty())
        fields.at("step").refuse("the pattern gives the step already", "leave out one of the two");
      continue;
    }
    for (const auto& [field, value] : fields) {
      if (!has_it(value.text)) continue;
      value.refuse("it has " + std::string(count) + ", and the pattern has none",
                   "put " + std::string(count) + " in the pattern, or write {name}");
    }
  }
}

}  // namespace

bool is_layout_list(std::string_view field) {
  return field != "step" && field != "check" && field != "resume" && !field.starts_with("pointer");
}

void read_layout_patterns(Assignment& value) {
  std::vector<std::string> patterns;
  for (const std::string& item : items_in(value.text)) patterns.push_back(one_pattern(trim(item)));
  value.text = join_list(patterns);
}

void read_layout_signs(Assignment& value) { read_each(value, one_sign); }
void read_layout_markers(Assignment& value) { read_each(value, one_file); }
void read_layout_files(Assignment& value) { read_each(value, path_in_save); }

void read_layout_step(Assignment& value) {
  if (is_none(value)) return;
  const std::size_t colon = key_colon(value.text);
  std::string text = one_file(trim(value.text.substr(0, colon)));
  if (colon != value.text.npos) {
    const std::string key(trim(value.text.substr(colon + 1)));
    if (key.empty())
      refuse(value.text, "has no key after the colon", "write it like state.json:iteration");
    text += ":" + key;
  }
  value.text = text;
}

void read_layout_check(Assignment& value) {
  value.text = lower_case(value.text);
  if (is_none(value) || std::ranges::count(kLayoutChecks, value.text) > 0) return;
  refuse(value.text, "is no check",
         suggest(value.text, {kLayoutChecks.begin(), kLayoutChecks.end()}));
}

void read_layout_name(Assignment& value) {
  if (is_none(value)) return;
  value.text = one_file(value.text);
  if (has_any(value.text, "/")) refuse(value.text, "is not one name", "leave out the folder");
}

LayoutDescription resolve_layout(const FieldMap& fields) {
  const Assignment& first = fields.begin()->second;
  const auto text = [&](const char* field) {
    const Assignment* found = find_field(fields, field);
    return found == nullptr || found->text == kNone ? std::string() : found->text;
  };
  const std::string step = text("step");
  const std::size_t colon = key_colon(step);
  LayoutDescription layout{.name = first.subject,
                           .patterns = items_in(text("pattern")),
                           .signs = items_in(text("signs")),
                           .signature = items_in(text("signature")),
                           .first_files = items_in(text("first_files")),
                           .step_file = step.substr(0, colon),
                           .step_key = colon == step.npos ? "" : step.substr(colon + 1),
                           .markers = items_in(text("marker")),
                           .required = items_in(text("required")),
                           .optimizer = items_in(text("optimizer")),
                           .optional = items_in(text("optional")),
                           .unfinished = items_in(text("unfinished")),
                           .check = text("check"),
                           .pointer = text("pointer"),
                           .pointer_text = text("pointer_text"),
                           .resume = text("resume")};
  if (layout.patterns.empty() && layout.signature.empty() && layout.check.empty()) {
    first.refuse("the layout has no pattern",
                 "add the name of its saves, as in `pattern: save_{step}`");
  }
  if (layout.pointer.empty() && !layout.pointer_text.empty())
    fields.at("pointer_text").refuse("the layout has no pointer", "add `pointer: FILE`");
  check_counts_are_known(fields, layout);
  return layout;
}

}  // namespace stage
