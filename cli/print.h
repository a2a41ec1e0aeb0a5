#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/command.h"
#include "core/transfer/transfer.h"

namespace stage {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// A byte that is not valid UTF-8 becomes a lone surrogate, \udc80 to \udcff, which is how Python
// reads such a path back.
void print_json(Output& out, Json document);

// A line that a script takes byte for byte, such as a path. Only a terminal gets it escaped.
std::string result_line(const Output& out, const std::string& text);

// Aligned columns, the first row being the heading. Control characters are escaped. On a terminal
// that is too narrow, every row goes on in a further line.
void print_table(Output& out, const Rows& rows);

std::string time_text(Time time);  // "2026-03-01T02:00:00Z"
// Whole days, and never below zero.
std::int64_t days_until(Time deadline, const Context& context);

Json to_json(const Steps& steps);
std::string to_text(Context& context, const Steps& steps);  // A line each.
void print_steps(const Invocation& invocation, const Steps& steps);

// Each path on a line of its own, or in a dry run the plan. As JSON, one outcome is an object; for
// several, the first's fields come with a list of all under "transfers".
void print_outcomes(const Invocation& invocation, const std::vector<Outcome>& outcomes);

}  // namespace stage
