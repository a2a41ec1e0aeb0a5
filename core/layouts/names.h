#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the names of saves tell.
namespace stage {

inline constexpr std::string_view kDigits = "0123456789";

// Nothing unless `text` is 1 to 18 digits.
std::optional<std::int64_t> whole_number(std::string_view text);

// N, for a name that is `prefix`, N and `suffix`.
std::optional<std::int64_t> number_between(std::string_view name, std::string_view prefix,
                                           std::string_view suffix = "");

// A wildcard does not match the dot that hides a name.
bool matches_glob(const std::string& glob, const std::string& name);

// The numbers in a name such as "epoch=3-step=400-val_loss=0.25".
std::map<std::string, double> fields_in(std::string_view name);
// The step among them, and those that measure the model, which may also be written "val_loss0.25".
std::optional<std::int64_t> step_field_in(std::string_view name);
std::map<std::string, double> metrics_in(std::string_view name);

// The last name of a path as a trainer or a person wrote it. Empty if it has none.
std::string base_name(std::string_view path);

}  // namespace stage
