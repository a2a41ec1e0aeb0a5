#pragma once

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

namespace stage {

// The keys under which RememberedSettings holds the paths of the file that --config or
// $STAGE_CONFIG named, and of the user's own file.
inline constexpr const char* kNamedFileKey = "config";
inline constexpr const char* kUserFileKey = "user_config";

// What `stage track` stored, as interpreted layers. Keys that this release does not know are left
// out.
struct RememberedLayers {
  Layer overridable;  // The settings files override these keys.
  Layer fixed;        // The site, the project, and each tier's path and group. These always win.
};

// Throws Failure::kUsage for a value that Settings::remembered() cannot have written.
RememberedLayers remembered_layers(const RememberedSettings& remembered);

// Returns `all` with the tiers of `fixed` exactly as they were stored, and every other tier absent.
Layer with_fixed_tiers(Layer all, const Layer& fixed);

}  // namespace stage
