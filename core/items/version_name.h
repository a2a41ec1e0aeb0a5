#pragma once

#include <string>

#include "io/base/hash.h"

namespace stage {

// "NAME@ID". Where an edited item holds that name, `attempt` 2 gives "NAME@ID-2", and so on.
std::string version_name(const std::string& name, const Digest& id, int attempt = 1);

// NAME, for NAME itself and for each of the above.
std::string name_without_version(const std::string& name);

// Throws Failure::kUsage unless `name` can name an item and all its versions.
void check_item_name(const std::string& name);

}  // namespace stage
