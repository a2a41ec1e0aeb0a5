#include "core/settings/own_layout.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/settings/text.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::string_view kStep = "{step}";
constexpr const char* kWildcards = "*?[";
constexpr const char* kNone = "none";

[[noreturn]] void refuse(std::string_view text, const std::string& cause, std::string remedy) {
  throw Error(Failure::kUsage, quote(text) + " " + cause, std::move(remedy));
}

bool has_any(std::string_view text, const char* characters) {
  return text.find_first_of(characters) != text.npos;
}

bool has_step(std::string_view text) { return text.find(kStep) != text.npos; }

// Takes back what an earlier layer set.
bool is_none(Assignment& value) {
  if (lower_case(value.text) == kNone) value.text = kNone;
  return value.text == kNone;
}

// A pattern is often pasted from the format string that makes the name, as in {step:06d}.
std::string without_number_format(std::string text) {
  const std::size_t start = text.find("{step:");
  const std::size_t end = text.find('}', start);
  if (end != text.npos) text.replace(start, end + 1 - start, kStep);
  return text;
}

std::string path_in_save(std::string_view typed) {
  const std::string path = join_list(split_path(without_number_format(std::string(typed))), "/");
  const bool is_beside = path.starts_with("../");
  const std::string rest = is_beside ? path.substr(3) : path;
  if (typed.starts_with('/') || rest.empty() || !is_tidy_relative(rest) ||
      (is_beside && has_any(rest, "/"))) {
    refuse(typed, "is neither in a save nor beside it",
           "write it like weights.pt, or like ../{name}.done");
  }
  if (has_any(replace_all(replace_all(rest, kStep, ""), "{name}", ""), "{}")) {
    refuse(typed, "has an unknown field", "the fields are {name} and {step}");
  }
  if (is_beside && !has_step(rest) && rest.find("{name}") == rest.npos) {
    refuse(typed, "would be shared by all saves", "put {name} or {step} in it");
  }
  if (has_any(is_beside ? rest : parent_of(rest), kWildcards)) {
    refuse(typed, "has a wildcard where none can be",
           "use one only in the last name of a path in the save");
  }
  return path;
}

std::string one_file(std::string_view typed) {
  if (has_any(typed, kWildcards)) refuse(typed, "has a wildcard", "name one file");
  return path_in_save(typed);
}

// The colon of "FILE:KEY".
std::size_t key_colon(const std::string& step) { return step.find(':', step.rfind('}') + 1); }

}  // namespace

void read_layout_pattern(Assignment& value) {
  const std::vector<std::string> names = split_path(without_number_format(value.text));
  if (names.size() != 1 || value.text.starts_with('/') || names.front() == "..") {
    refuse(value.text, "is not one name", "give the name of a save without the folder of its run");
  }
  const std::string& pattern = names.front();
  const std::string rest = replace_all(pattern, kStep, "");
  if (has_any(rest, "{}"))
    refuse(value.text, "has an unknown field",
           "write {step} for the step, and * for any other part");
  if (rest.size() + kStep.size() < pattern.size())
    refuse(value.text, "has {step} twice", "write * for one of them");
  if (!rest.empty() && rest.find_first_not_of("*?") == rest.npos) {
    refuse(value.text, "would take almost anything for a save", "spell out a part of the name");
  }
  value.text = pattern;
}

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

void read_layout_marker(Assignment& value) {
  if (!is_none(value)) value.text = one_file(value.text);
}

void read_layout_files(Assignment& value) {
  if (is_none(value)) return;
  std::vector<std::string> paths;
  for (const std::string& path : split(value.text, ",")) {
    if (!trim(path).empty()) paths.push_back(path_in_save(trim(path)));
  }
  if (paths.empty()) refuse(value.text, "names no file", "write it like [weights.pt, config.json]");
  value.text = join_list(paths);
}

OwnLayout resolve_own_layout(const std::map<std::string, Assignment, std::less<>>& fields) {
  const Assignment& first = fields.begin()->second;
  if (!fields.contains("pattern")) {
    first.refuse("the layout has no pattern",
                 "add the name of its saves, as in `pattern: save_{step}`");
  }
  const auto text = [&](const char* field) {
    const auto found = fields.find(field);
    return found == fields.end() || found->second.text == kNone ? std::string()
                                                                : found->second.text;
  };
  const auto list = [&](const char* field) {
    return split(replace_all(text(field), ", ", ","), ",");
  };
  const std::string step = text("step");
  const std::size_t colon = key_colon(step);
  OwnLayout layout{.name = first.subject,
                   .pattern = fields.at("pattern").text,
                   .step_file = step.substr(0, colon),
                   .step_key = colon == step.npos ? "" : step.substr(colon + 1),
                   .marker = text("marker"),
                   .required = list("required"),
                   .optimizer = list("optimizer")};
  if (has_step(layout.pattern) && !step.empty()) {
    fields.at("step").refuse("the pattern gives the step already", "leave out one of the two");
  }
  for (const auto& [field, value] : fields) {
    if (has_step(value.text) && !has_step(layout.pattern)) {
      value.refuse("it has {step}, and the pattern has none",
                   "put {step} in the pattern, or write {name}");
    }
  }
  return layout;
}

}  // namespace stage
