#pragma once

#include <functional>
#include <string>

#include "core/transfer/draft.h"

namespace stage {

// Moves a draft's entries into the folder `root` one by one, durably, making the folders that are
// absent. With `only`, passes over the files and links for which that is false.
void patch(Context& context, Draft& draft, const std::string& root,
           const std::function<bool(const Entry&)>& only = {});

}  // namespace stage
