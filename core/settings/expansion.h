#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/settings/settings.h"

namespace stage {

// The variable by which a path in the settings refers to the project in force.
inline constexpr const char* kProjectVariable = "STAGE_PROJECT";

// A path or a location with its variables expanded, or the reason why they cannot be.
struct Expansion {
  std::string text;      // Empty if, and only if, there is a `fault`.
  std::string variable;  // The variable that caused the fault: "FAST".
  std::string fault;     // "$FAST is not set"
};

// These expand `$VAR`, `${VAR}` and a leading `~`; `$$` is a dollar sign. The result is an absolute
// path, or for a location perhaps `PREFIX:path`, with no trailing or doubled slash. An unusable
// variable gives a fault in the result. A text that no environment could make right throws
// Failure::kUsage.
Expansion expand_path(std::string_view text, const Environment& environment);
Expansion expand_location(std::string_view text, const Environment& environment);

// Whether `text` refers to the variable `name`. Requires: `text` can be expanded.
bool uses_variable(std::string_view text, std::string_view name);

// Returns "work" for "work:models/a", and an empty string for a plain path.
std::string_view location_prefix(std::string_view location);

// Returns nothing if the variable is unset or empty.
std::optional<std::string> find_variable(const Environment& environment, std::string_view name);

}  // namespace stage
