#pragma once

#include <cstdint>
#include <string>

#include "core/context.h"
#include "policies/filter.h"

namespace stage {

// Reads the files at `path` into this node's page cache, in order, as far as they fit in the job's
// memory beside the loader. Returns the bytes read. The data is usable without, so a failure is a
// warning.
std::uint64_t warm(Context& context, const std::string& path, const Filter& filter);

}  // namespace stage
