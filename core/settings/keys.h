#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

enum class Section { kTop, kTiers, kNames, kRemotes, kLayouts };

// A value that one layer gives to one key.
struct Assignment {
  Section section = Section::kTop;
  std::string subject;  // The tier, name, remote or layout, in lower case; empty at the top.
  std::string field;    // "budget", "jobs"; empty for a name.
  std::string text;     // A list is joined by commas.
  std::string origin;   // As in SettingInForce.
  // Set by interpret(): bytes, seconds, a count, or 0 and 1. Nothing for `none` and `never`.
  std::optional<std::uint64_t> number;

  std::string key() const;  // "tiers.fast.budget"

  // Throws Failure::kUsage, naming the origin and the key.
  [[noreturn]] void refuse(std::string_view cause, std::string remedy) const;
};

// The fields of a section, in the order in which they are shown.
std::vector<std::string> fields_of(Section section);

// Checks the value as far as that needs no other setting, sets `number`, and rewrites `text` in its
// usual spelling. Paths stay as typed. Requires: the field is one of fields_of(section).
Assignment interpret(Assignment assignment);

}  // namespace stage
