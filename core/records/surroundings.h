#pragma once

#include <map>
#include <string>

#include "core/base/stored_json.h"
#include "core/tiers/context.h"

namespace stage {

// The settings and variables of the shell in which a path was tracked. They are stored because a
// sweep from cron has none of them.
struct Surroundings {
  RememberedSettings settings;
  std::map<std::string, std::string> variables;  // Those that locate the site's tools.
  std::map<std::string, std::string> mounts;     // The mount point of each tier, by tier name.

  bool operator==(const Surroundings&) const = default;

  // The fields are stored directly in the enclosing record `json`.
  static Surroundings decode(const StoredJson& json);
  void encode(nlohmann::ordered_json& json) const;
};

// Whether both belong to one project. A project is identified by its $WORK, even after that tier
// has moved.
bool is_same_project(Context& context, const Surroundings& a, const Surroundings& b);

}  // namespace stage
