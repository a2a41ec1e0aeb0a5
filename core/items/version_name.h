#pragma once

#include <string>

#include "io/base/hash.h"

namespace stage {

// Returns "NAME@ID". If an edited item has taken that name, `attempt` 2 gives "NAME@ID-2", and so
// on.
std::string version_name(const std::string& name, const Digest& id, int attempt = 1);

// Returns NAME for any result of version_name(), and any other name as it is.
std::string name_without_version(const std::string& name);

// Throws Failure::kUsage unless `name` can name an item and all its versions.
void check_item_name(const std::string& name);

}  // namespace stage
