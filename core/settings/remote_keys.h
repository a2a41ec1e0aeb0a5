#pragma once

#include <string>
#include <string_view>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// From the winning assignments of a remote to what they mean. Throws Failure::kUsage.
Remote resolve_remote(const std::string& name, const FieldMap& fields);

// Takes any letter case. Null if there is no such remote.
const Remote* find_remote(const Settings& settings, std::string_view name);

// Whether the settings say that a copy counts as safe in `tier` of `remote`; or, if that is empty,
// outside its tiers.
bool is_lasting(const Settings& settings, const Remote& remote, const std::string& tier);

}  // namespace stage
