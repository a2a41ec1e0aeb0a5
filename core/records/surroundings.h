#pragma once

#include <map>
#include <string>

#include "core/base/stored_json.h"
#include "core/tiers/context.h"

namespace stage {

// What a sweep needs of the shell in which a path was tracked, since cron has none of it.
struct Surroundings {
  RememberedSettings settings;
  std::map<std::string, std::string> variables;  // By which the site's tools are found.
  std::map<std::string, std::string> mounts;     // By tier: the mount point that held its root.

  bool operator==(const Surroundings&) const = default;

  // These are members of the record `json`.
  static Surroundings decode(const StoredJson& json);
  void encode(nlohmann::ordered_json& json) const;
};

// A project is known by its $WORK, wherever that has moved.
bool is_same_project(Context& context, const Surroundings& a, const Surroundings& b);

}  // namespace stage
