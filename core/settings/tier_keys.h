#pragma once

#include "core/settings/assignment.h"
#include "core/settings/expansion.h"
#include "core/settings/settings.h"

// The rules that tie a tier's keys to each other. Each tier must have a path.

namespace stage {

// Adds each key that no layer set, with its default or with the value that other keys imply.
// Throws Failure::kUsage if one file calls a tier both lasting and purged.
void imply_tier_keys(SubjectMap& tiers, const Environment& environment);

// Returns the tier's path with its variables expanded, or the reason why the tier is absent.
Expansion tier_path(const FieldMap& fields, const Environment& environment);

}  // namespace stage
