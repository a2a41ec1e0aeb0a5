#pragma once

#include <memory>

#include "core/layouts/layout.h"
#include "core/settings/settings.h"

namespace stage {

// A layout that the user describes in the settings.
std::unique_ptr<Layout> own_layout(const OwnLayout& description);

}  // namespace stage
