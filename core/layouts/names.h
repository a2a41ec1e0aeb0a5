#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/whole_number.h"

// Small parsers for the names of checkpoints. policies/name_numbers.h has the general one.
namespace stage {

// Parses 1 to 18 digits. Returns nothing for any other text.
std::optional<std::int64_t> parse_digits(std::string_view text);

// Returns N if the name consists of `prefix`, the number N and `suffix`.
std::optional<std::int64_t> number_between(std::string_view name, std::string_view prefix,
                                           std::string_view suffix = "");

// A wildcard does not match the dot that hides a name.
bool matches_glob(const std::string& glob, const std::string& name);

// The KEY=NUMBER fields of a name such as "epoch=3-step=400-val_loss=0.25".
std::map<std::string, double> fields_in(std::string_view name);
// The field that gives the step, and the fields that are metrics. A metric may lack its "=".
std::optional<std::int64_t> step_field_in(std::string_view name);
std::map<std::string, double> metrics_in(std::string_view name);

// The last name of a path as a trainer or a person wrote it. Empty if it has none.
std::string base_name(std::string_view path);

}  // namespace stage
