#include "core/settings/layout_values.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array<std::string_view, 2> kCounters{"{epoch}", "{step}"};
constexpr const char* kWildcards = "*?[";

bool has_any(std::string_view text, const char* characters) {
  return text.find_first_of(characters) != text.npos;
}

std::string without_counters(std::string_view text) {
  return replace_all(replace_all(text, kCounters[0], ""), kCounters[1], "");
}

// A pattern is often pasted from the format string that makes the name, as in {step:06d}.
std::string without_number_format(std::string text) {
  for (const std::string_view counter : kCounters) {
    const std::size_t start = text.find(std::string(counter.substr(0, counter.size() - 1)) + ":");
    const std::size_t end = text.find('}', start);
    if (end != text.npos) text.replace(start, end + 1 - start, counter);
  }
  return text;
}

// Returns the tidy form of a path that lies in a checkpoint, or beside it as "../NAME".
std::string relative_path(std::string_view typed) {
  const std::string path = join_list(split_path(without_number_format(std::string(typed))), "/");
  const bool is_beside = path.starts_with("../");
  const std::string rest = is_beside ? path.substr(3) : path;
  require_value(!typed.starts_with('/') && !rest.empty() && is_tidy_relative(rest) &&
                    !(is_beside && has_any(rest, "/")),
                typed, "is neither inside a checkpoint nor beside it",
                "write it like weights.pt, or like ../{name}.done");
  require_value(!has_any(replace_all(without_counters(rest), "{name}", ""), "{}"), typed,
                "has an unknown field", "the fields are {name}, {epoch} and {step}");
  return path;
}

// Like relative_path(), for a file that must belong to one checkpoint only.
std::string checkpoint_file(std::string_view typed) {
  std::string path = relative_path(typed);
  if (!path.starts_with("../")) return path;
  require_value(has_any(path, "{"), typed, "would be shared by all checkpoints",
                "put {name} or {step} in it");
  require_value(!has_any(path, kWildcards), typed, "has a wildcard, but is outside the checkpoint",
                "use wildcards only for files inside the checkpoint");
  return path;
}

std::string single_file(std::string_view typed) {
  require_value(!has_any(typed, kWildcards), typed, "has a wildcard", "name one file");
  return checkpoint_file(typed);
}

// A sign is a list of terms that must all hold, such as "state.json & !adapter.bin".
std::string single_sign(std::string_view typed) {
  std::vector<std::string> terms;
  for (const std::string& part : split(typed, "&")) {
    const std::string_view term = trim(part);
    const std::string negation = term.starts_with('!') ? "!" : "";
    const std::string_view subject = term.substr(negation.size());
    terms.push_back(negation +
                    (subject.starts_with(':') ? std::string(subject) : relative_path(subject)));
  }
  require_value(!terms.empty(), typed, "names no file", "write it like state.json & weights.pt");
  return join_list(terms, " & ");
}

std::string single_pattern(std::string_view typed) {
  const std::vector<std::string> names = split_path(without_number_format(std::string(typed)));
  require_value(names.size() == 1 && !typed.starts_with('/') && names.front() != "..", typed,
                "is not a single name", "give the checkpoint's name, without the run's folder");
  const std::string& pattern = names.front();
  const std::string rest = without_counters(pattern);
  require_value(!has_any(rest, "{}"), typed, "has an unknown field",
                "write {step} or {epoch} for a count, and * for any other part");
  for (const std::string_view counter : kCounters) {
    require_value(pattern.find(counter) == pattern.rfind(counter), typed,
                  "has " + std::string(counter) + " twice", "write * for one of them");
  }
  require_value(!has_only(rest, "*?"), typed, "would match almost any name",
                "spell out a part of the name");
  return pattern;
}

std::vector<std::string> read_each(std::string& text, std::string (*read)(std::string_view)) {
  std::vector<std::string> items;
  for (const std::string& item : split(text, ",")) {
    if (!trim(item).empty()) items.push_back(read(trim(item)));
  }
  require_value(!items.empty(), text, "names no file", "write it like [weights.pt, config.json]");
  text = join_list(items);
  return items;
}

// Finds the colon of "FILE:KEY". A colon before a '}' belongs to a number's format.
std::size_t key_colon(const std::string& step) { return step.find(':', step.rfind('}') + 1); }

// A path may use {epoch} or {step} only if a pattern reads that number from the checkpoint's name.
void check_counters_are_known(const FieldMap& fields, const LayoutDescription& layout) {
  for (const std::string_view counter : kCounters) {
    const auto uses_it = [&](const std::string& text) { return text.find(counter) != text.npos; };
    if (std::ranges::any_of(layout.patterns, uses_it)) {
      if (counter == kCounters[1] && !layout.step_file.empty())
        fields.at("step").refuse("the pattern gives the step already",
                                 "remove 'step', or take {step} out of the pattern");
      continue;
    }
    for (const auto& [field, value] : fields) {
      if (!uses_it(value.text)) continue;
      value.refuse("the value uses " + std::string(counter) + ", but the pattern does not",
                   "put " + std::string(counter) + " in the pattern, or write {name}");
    }
  }
}

}  // namespace

std::vector<std::string> read_layout_patterns(std::string& text) {
  std::vector<std::string> patterns;
  // A pattern may have a comma in it, so only a comma with a space after it ends a pattern.
  for (const std::string& item : split(replace_all(text, ", ", "\n"), "\n"))
    patterns.push_back(single_pattern(trim(item)));
  text = join_list(patterns);
  return patterns;
}

std::vector<std::string> read_layout_signs(std::string& text) {
  return read_each(text, single_sign);
}

std::vector<std::string> read_layout_files(std::string& text) {
  return read_each(text, checkpoint_file);
}

std::vector<std::string> read_layout_markers(std::string& text) {
  return read_each(text, single_file);
}

std::string read_layout_step(std::string& text) {
  const std::size_t colon = key_colon(text);
  std::string step = single_file(trim(text.substr(0, colon)));
  if (colon != text.npos) {
    const std::string key(trim(text.substr(colon + 1)));
    require_value(!key.empty(), text, "has no key after the colon",
                  "write it like state.json:iteration");
    step += ":" + key;
  }
  return text = step;
}

std::string read_layout_check(std::string& text) {
  // CMake lists one name for each core/layouts/check_NAME.cc.
  static const std::vector<std::string> kChecks{
#define STAGE_LAYOUT_CHECK(name) #name,
#include "layout_checks.inc"
#undef STAGE_LAYOUT_CHECK
  };
  text = lower_case(text);
  if (std::ranges::count(kChecks, text) > 0) return text;
  throw Error(Failure::kUsage, quote(text) + " is not a known check", suggest(text, kChecks));
}

std::string read_layout_name(std::string& text) {
  text = single_file(text);
  require_value(!has_any(text, "/"), text, "is not a single name", "leave out the folder");
  return text;
}

LayoutDescription resolve_layout(const FieldMap& fields) {
  const Assignment& first = fields.begin()->second;
  auto layout = filled_from<LayoutDescription>(fields);
  layout.name = first.subject;
  if (const std::size_t colon = key_colon(layout.step_file); colon != std::string::npos) {
    layout.step_key = layout.step_file.substr(colon + 1);
    layout.step_file.resize(colon);
  }
  if (layout.patterns.empty() && layout.signature.empty() && layout.check.empty()) {
    first.refuse("the layout has no pattern",
                 "add the name of its checkpoints, as in `pattern: save_{step}`");
  }
  if (layout.pointer.empty() && !layout.pointer_text.empty())
    fields.at("pointer_text").refuse("the layout has no pointer", "add `pointer: FILE`");
  check_counters_are_known(fields, layout);
  return layout;
}

}  // namespace stage
