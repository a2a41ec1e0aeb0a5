#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/settings/settings.h"

namespace stage {

// Holds the project in force, for the paths of a profile or of the user.
inline constexpr const char* kProjectVariable = "STAGE_PROJECT";

// A path or a location with its variables filled in, or the reason why they cannot be.
struct Expansion {
  std::string text;      // Empty if, and only if, there is a `fault`.
  std::string variable;  // The one at fault: "FAST".
  std::string fault;     // "$FAST is not set"
};

// Fill in `$VAR`, `${VAR}` and a leading `~`; `$$` is a dollar sign. The result is an absolute
// path or, for a location, perhaps `PREFIX:path`. It has no trailing or doubled slash.
// What the environment lacks is a fault in the result. What is wrong with `text` in every
// environment throws Failure::kUsage.
Expansion expand_path(std::string_view text, const Environment& environment);
Expansion expand_location(std::string_view text, const Environment& environment);

// Requires: `text` can be expanded.
bool uses_variable(std::string_view text, std::string_view name);

// "work" for "work:models/a"; empty for a plain path.
std::string_view location_prefix(std::string_view location);

// Nothing if the variable is unset or empty.
std::optional<std::string> find_variable(const Environment& environment, std::string_view name);

}  // namespace stage
