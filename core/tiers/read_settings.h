#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/tiers/context.h"

namespace stage {

// Calls load_settings() with the caller's real files, environment and groups.
Settings read_settings(const Caller& caller, const std::optional<std::string>& config_flag,
                       const std::map<std::string, std::string>& flags,
                       const std::optional<RememberedSettings>& remembered = std::nullopt,
                       PathCache* path_cache = nullptr);

}  // namespace stage
