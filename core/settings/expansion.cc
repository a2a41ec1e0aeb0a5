#include "core/settings/expansion.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/base/text.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

// A part of a path as it was typed: literal text, or the name of a variable.
struct Part {
  std::string_view text;
  bool is_variable = false;
};

// Removes the variable that follows a dollar sign from the start of `rest`, and returns its name.
// `text` is the whole path, for the error message.
std::string_view take_variable(std::string_view& rest, std::string_view text) {
  const bool braced = rest.starts_with('{');
  if (braced) rest.remove_prefix(1);
  std::size_t size = 0;
  while (is_word(rest.substr(size, 1), "_")) ++size;
  const std::string_view name = rest.substr(0, size);
  rest.remove_prefix(size);
  if (name.empty() || is_digit(name[0]) || (braced && !rest.starts_with('}'))) {
    throw Error(Failure::kUsage, quote(text) + " has a '$' that does not begin a plain variable",
                "write $NAME or ${NAME}, or $$ for a dollar sign");
  }
  if (braced) rest.remove_prefix(1);
  return name;
}

std::vector<Part> parts_of(std::string_view text) {
  std::vector<Part> parts;
  std::string_view rest = text;
  if (rest == "~" || rest.starts_with("~/")) {
    parts.push_back({"HOME", true});
    rest.remove_prefix(1);
  }
  while (!rest.empty()) {
    if (rest.starts_with("$$")) {
      parts.push_back({"$"});
      rest.remove_prefix(2);
    } else if (rest.starts_with('$')) {
      rest.remove_prefix(1);
      parts.push_back({take_variable(rest, text), true});
    } else {
      parts.push_back({rest.substr(0, rest.find('$'))});
      rest.remove_prefix(parts.back().text.size());
    }
  }
  return parts;
}

// Drops "." and extra slashes. It keeps "..", since only the file system knows where that leads.
std::string tidy_path(std::string_view path) {
  return std::string(path.starts_with('/') ? "/" : "").append(join_list(split_path(path), "/"));
}

Expansion fault(std::string_view variable, std::string_view cause) {
  return {.variable = std::string(variable), .fault = fmt::format("${} {}", variable, cause)};
}

Expansion expand(std::string_view text, const Environment& environment, bool may_have_prefix) {
  const auto prefix_size = [&](std::string_view location) -> std::size_t {
    const std::size_t size = may_have_prefix ? location_prefix(location).size() : 0;
    return size == 0 ? 0 : size + 1;
  };
  const std::vector<Part> parts = parts_of(text);
  if (!text.starts_with('/') && prefix_size(text) == 0 &&
      (parts.empty() || !parts[0].is_variable)) {
    throw Error(Failure::kUsage, quote(text) + " is not an absolute path",
                may_have_prefix ? "begin it with /, ~/, a variable or a tier, as in work:models/a"
                                : "begin it with /, ~/ or a variable");
  }

  std::string result;
  for (const Part& part : parts) {
    const auto value =
        part.is_variable ? find_variable(environment, part.text) : std::string(part.text);
    if (!value && part.text == kProjectVariable) {
      return {.variable = kProjectVariable, .fault = "the setting 'project' is not set"};
    }
    if (!value)
      return fault(part.text, environment.contains(part.text) ? "is empty" : "is not set");
    if (part.is_variable && std::ranges::any_of(*value, is_control)) {
      return fault(part.text, "holds a control character: " + quote(*value));
    }
    result += *value;
  }
  const std::size_t path_start = prefix_size(result);
  if (path_start == 0 && !result.starts_with('/')) {
    const auto culprit = std::ranges::find(parts, true, &Part::is_variable);
    STAGE_CHECK(culprit != parts.end());
    return fault(culprit->text, "does not give an absolute path: " + quote(result));
  }
  return {.text = result.substr(0, path_start) + tidy_path(result.substr(path_start))};
}

}  // namespace

Expansion expand_path(std::string_view text, const Environment& environment) {
  return expand(text, environment, false);
}

Expansion expand_location(std::string_view text, const Environment& environment) {
  return expand(text, environment, true);
}

bool uses_variable(std::string_view text, std::string_view name) {
  return std::ranges::any_of(
      parts_of(text), [&](const Part& part) { return part.is_variable && part.text == name; });
}

std::string_view location_prefix(std::string_view location) {
  const std::size_t end = location.find_first_of(":/");
  return end != location.npos && location[end] == ':' ? location.substr(0, end) : "";
}

std::optional<std::string> find_variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

}  // namespace stage
