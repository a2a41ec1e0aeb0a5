#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

enum class KeySection { kTop, kTiers, kNames, kRemotes, kLayouts };

// A value that one layer gives to one key.
struct Assignment {
  KeySection section = KeySection::kTop;
  std::string subject;  // The tier, name, remote or layout, in lower case; empty at the top.
  std::string field;    // "budget", "jobs", a remote's "tiers.fast"; empty for a name.
  std::string text;     // A list is joined by commas.
  std::string origin;   // As in SettingInForce.
  // Set by interpret(): bytes, seconds, a count, or 0 and 1. Nothing for `none` and `never`.
  std::optional<std::uint64_t> number;
  bool is_implied = false;  // Set by no layer.
  bool is_literal = false;  // A tier's path with nothing to fill in; empty if the tier is absent.

  std::string key() const;  // "tiers.fast.budget"

  // Throws Failure::kUsage, naming the origin and the key.
  [[noreturn]] void refuse(std::string_view cause, std::string remedy) const;
};

// Assignments in their order, of which the last for each key wins.
using Layer = std::vector<Assignment>;

Layer stack(std::initializer_list<Layer> layers);

// The winning assignments of one tier, name, remote or layout, or of the top level, by field.
using FieldMap = std::map<std::string, Assignment, std::less<>>;
using Subjects = std::map<std::string, FieldMap, std::less<>>;

const Assignment* find_field(const FieldMap& fields, std::string_view field);

template <typename T>
std::optional<T> number_of(const FieldMap& fields, std::string_view field) {
  const Assignment* assignment = find_field(fields, field);
  if (assignment == nullptr || !assignment->number) return std::nullopt;
  return static_cast<T>(*assignment->number);
}

// Whether `name` can stand for a project in a path.
bool is_project(std::string_view name);

// The fields of a section, in the order in which they are shown.
std::vector<std::string> fields_of(KeySection section);

// Checks the value as far as that needs no other setting, sets `number`, and rewrites `text` in its
// usual spelling. Paths stay as typed. Requires: the field is one of fields_of(section).
Assignment interpret(Assignment assignment);
Layer interpreted(Layer layer);

}  // namespace stage
