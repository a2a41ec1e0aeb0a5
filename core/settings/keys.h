#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings/assignment.h"

// Each key of the settings is declared once, as a row of a table in keys.cc. The rest follows from
// the row: reading a file, checking a value, `stage config`, the flags, and what `track` stores.

namespace stage {

// What `stage track` does with a tier's key. Of the top-level keys it stores only the fixed ones.
enum class Tracking {
  kOverridable,  // It is stored, and the settings files of the day of the sweep may override it.
  kFixed,        // It is stored, and holds until `stage track` runs again.
  kNotStored,
};

// The help of the command-line flag that overrides a key.
struct KeyFlag {
  const char* value_name = nullptr;
  const char* help = nullptr;
};

// The options of a key: how it is unset, where it may be set, and whether it is shown and stored.
// Every key may be set in the system's file, the user's file and the one that --config names.
struct KeyRules {
  // The word that empties the field, and so takes back what an earlier layer set. Outside
  // `layouts`, "none", "never", "off" and "unlimited" all stand for "none" and "never".
  const char* unset = nullptr;
  // Whether `stage config` lists the key when no layer sets it. The default of a key is the initial
  // value of its field in settings.h.
  bool shows_default = false;
  bool in_project_file = false;  // Whether teammates may set the key, in work:stage.yaml.
  Tracking tracking = Tracking::kOverridable;
  const char* variable = nullptr;  // An environment variable that sets the key below all files.
  KeyFlag flag;
  // The only kind of remote that may have the key. A remote's kind is the key of the same name.
  std::string_view remote_kind;
};

// The declaration of one key.
struct SettingKey {
  std::string name;  // Within its section: "budget", "slurm.cpus".
  KeyRules rules;
  bool is_list = false;
  // Checks a value, and rewrites `text` in its usual spelling. Throws Failure::kUsage.
  std::function<FieldSetter(std::string& text)> parse;
  // Returns the field's value as text that parses to exactly that value, or "" if the key
  // need not be written at all.
  std::function<std::string(KeyOwner)> exact_text;

  std::string flag_name() const;  // "--jobs"
};

// Returns the keys of a section, or their names, in the order in which `stage config` lists them.
const std::vector<SettingKey>& keys_of(KeySection section);
std::vector<std::string> key_names(KeySection section);

// Returns null if the section has no such key.
const SettingKey* find_key(KeySection section, std::string_view field);

// Requires: the assignment's key exists.
const SettingKey& key_of(const Assignment& assignment);

// Returns the keys that have a command-line flag.
std::vector<const SettingKey*> flag_keys();

// Checks a value as far as that needs no other setting, rewrites its `text` in the usual spelling,
// and gives it a setter. Paths stay as they were typed. Throws Failure::kUsage.
Assignment interpret(Assignment assignment);
Layer interpreted(Layer layer);

// Whether `name` can stand for a project in a path.
bool is_valid_project(std::string_view name);

}  // namespace stage
