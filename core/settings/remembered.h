#pragma once

#include <optional>
#include <string>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// The keys of RememberedSettings for the named settings file and for the user's own.
inline constexpr const char* kNamedFileKey = "config";
inline constexpr const char* kUserFileKey = "user_config";

// RememberedSettings as interpreted layers. Keys that this version does not know are left out.
struct RememberedLayers {
  Layer soft;   // What today's files may override.
  Layer fixed;  // What they may not: the site, the project, and where and whose each tier is.
};

// Throws Failure::kUsage for a value that Settings::remembered() cannot have given.
RememberedLayers remembered_layers(const RememberedSettings& remembered);

// `all` with the tiers of `fixed` as it gives them, and every other tier absent.
Layer with_fixed_tiers(Layer all, const Layer& fixed);

}  // namespace stage
