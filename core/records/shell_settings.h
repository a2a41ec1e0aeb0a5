#pragma once

#include <map>
#include <string>

#include "core/base/stored_json.h"
#include "core/tiers/context.h"

namespace stage {

// The settings and variables of the shell in which a path was tracked. They are stored because a
// sweep from cron has none of them.
struct ShellSettings {
  RememberedSettings settings;
  std::map<std::string, std::string> variables;  // Those that locate the site's tools.
  std::map<std::string, std::string> mounts;     // The mount point of each tier, by tier name.

  bool operator==(const ShellSettings&) const = default;

  // The fields are stored directly in the enclosing record `json`.
  static ShellSettings decode(const StoredJson& json);
  void encode(nlohmann::ordered_json& json) const;
};

// Whether both belong to one project. A project is identified by its $WORK, even after that tier
// has moved.
bool is_same_project(Context& context, const ShellSettings& a, const ShellSettings& b);

}  // namespace stage
