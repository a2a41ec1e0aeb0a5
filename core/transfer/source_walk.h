#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/transfer/source.h"

namespace stage {

// By its ending alone.
bool looks_like_weights(const std::string& name);

// Passes each entry of a source to `take`, in no order, and warns of what it leaves out. Returns
// the resolved folders that it went through.
std::vector<std::string> walk_source(Context& context, const SourceSpec& spec,
                                     const std::function<void(Entry)>& take);

}  // namespace stage
