#pragma once

#include <string>

#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/settings.h"

// From the winning assignments of tiers to what they mean. Requires: each tier has a path.

namespace stage {

// Fills in each key that no layer set: with its default, or as it follows from other keys.
// Throws Failure::kUsage if one file calls a tier both lasting and purged.
void imply_tier_keys(Subjects& tiers, const Environment& environment);

Expansion tier_path(const FieldMap& fields, const Environment& environment);

// Requires: imply_tier_keys() has been at `fields`.
Tier tier_from(const std::string& name, const std::string& path, const FieldMap& fields);

}  // namespace stage
