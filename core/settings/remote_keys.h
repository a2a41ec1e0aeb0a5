#pragma once

#include <string>
#include <string_view>

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

namespace stage {

// Makes a remote from its winning assignments, and checks that they agree. Throws Failure::kUsage.
Remote resolve_remote(const std::string& name, const FieldMap& fields);

// Looks up a remote by its name, in any letter case. Returns null if there is no such remote.
const Remote* find_remote(const Settings& settings, std::string_view name);

// Whether the settings say that a copy in `tier` of `remote` counts as safe. An empty `tier` stands
// for a path outside the remote's tiers.
bool is_lasting(const Settings& settings, const Remote& remote, const std::string& tier);

// Throws Failure::kUsage unless `target`, an entry of `rescue_to` that begins with the name of
// `remote`, stands for a lasting tier of it, or for the lasting top of an object store.
void check_remote_target(const Settings& settings, const Remote& remote, const std::string& target,
                         const Assignment& rescue_to);

}  // namespace stage
