#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/table.h"
#include "core/items/tags.h"
#include "core/transfer/transfer.h"

namespace stage {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Prints `document` in ASCII. A byte that is not valid UTF-8 becomes a lone surrogate from \udc80
// to \udcff, which Python turns back into that byte in a path.
void print_json(Output& out, Json document);

// Returns the field "error" of a command that fails with --json. `location` stands in for the path
// of an error that is about no single file.
Json to_json(const Error& error, const std::string& location);

// Prints a command's report, with the field "error" if the command is about to fail.
void print_json(const Invocation& invocation, Json report, const std::optional<Error>& failure);

// Formats a line that a script takes byte for byte, such as a path. Control characters are escaped
// only on a terminal.
std::string result_line(const Output& out, const std::string& text);

// Returns a bar such as "[####......]" for a `share` from 0 to 1.
std::string bar_of(double share, std::size_t width = 20);

// Prints the first rows of a table after an empty line, or all of them with --verbose.
void print_list(const Invocation& invocation, Rows rows);

std::string time_text(Time time);  // As in "2026-03-01T02:00:00Z".
// Returns the whole days until `deadline`, or 0 if it has passed.
std::int64_t days_until(Time deadline, const Context& context);

Json to_json(const TagMove& move);
Json to_json(const Steps& steps);
std::string to_text(Context& context, const Steps& steps);  // One line for each step.
// Prints `document` if the user gave --json, and else `line` with its control characters escaped.
void print_result(const Invocation& invocation, Json document, const std::string& line);

void print_steps(const Invocation& invocation, const Steps& steps);

// Prints each transfer's path on its own line, or in a dry run the plan. With --json, prints the
// first outcome as an object. If there are several, that object also lists all of them under
// "transfers".
void print_outcomes(const Invocation& invocation, const std::vector<Outcome>& outcomes);

}  // namespace stage
