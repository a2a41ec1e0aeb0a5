#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/settings/settings.h"

namespace stage {

// The parts of a settings file, and the key that each part stands under.
enum class KeySection { kTop, kTiers, kNames, kRemotes, kLayouts };
inline constexpr std::array<std::string_view, 5> kKeySectionNames{"", "tiers", "names", "remotes",
                                                                  "layouts"};

// The field of each tier of a remote begins with this.
inline constexpr std::string_view kRemoteTierPrefix = "tiers.";

// The object whose fields the keys of a section fill.
using KeyOwner = std::variant<Settings*, Tier*, Remote*, LayoutDescription*>;

// Stores a parsed value in its field of the owner.
using FieldSetter = std::function<void(KeyOwner)>;

// The value that one layer of the settings gives to one key.
struct Assignment {
  KeySection section = KeySection::kTop;
  std::string subject;  // The tier, name, remote or layout, in lower case; empty at the top level.
  std::string field;    // "budget", "jobs", a remote's "tiers.fast"; empty for a name.
  std::string text;     // The items of a list are joined by commas.
  std::string origin;   // As in SettingInForce.
  FieldSetter set;      // Given by interpret(), if the key has a field.
  bool is_implied = false;  // No layer set the key: this is its default, or follows from others.
  bool is_literal = false;  // `text` is a tier's path with no variables, or empty if it is absent.

  // Returns the key's full name, such as "tiers.fast.budget".
  std::string key() const;

  // Throws Failure::kUsage with a message that names the origin and the key.
  [[noreturn]] void refuse(std::string_view cause, std::string remedy) const;
};

// Throws Failure::kUsage with the message "'TEXT' CAUSE", unless `condition` holds. A parser uses
// this, and interpret() adds the origin and the key.
void require_value(bool condition, std::string_view text, std::string_view cause,
                   std::string_view remedy);

// The assignments of a file, a profile or the flags. The last assignment of each key wins.
using Layer = std::vector<Assignment>;

// Joins layers into one, in which the later layers win.
Layer stack_layers(std::initializer_list<Layer> layers);

// The winning assignments of one subject, by field; and those of a whole section, by subject.
using FieldMap = std::map<std::string, Assignment, std::less<>>;
using SubjectMap = std::map<std::string, FieldMap, std::less<>>;

// Returns null if no layer set the field.
const Assignment* find_field(const FieldMap& fields, std::string_view field);

// Returns a Settings, Tier, Remote or LayoutDescription with the values of the interpreted
// `fields`.
template <typename Owner>
Owner filled_from(const FieldMap& fields) {
  Owner owner;
  for (const auto& [field, assignment] : fields) {
    if (assignment.set) assignment.set(&owner);
  }
  return owner;
}

}  // namespace stage
