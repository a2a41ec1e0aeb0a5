#pragma once

#include <cstdint>
#include <string>

#include "core/tiers/context.h"
#include "policies/filter.h"

namespace stage {

// Reads the files at `path` into this node's page cache, in order, as far as they fit in the job's
// memory beside the loader. Adds to `bytes_read` as it goes. The data is usable without
// warming, so a failure is only a warning.
void warm(Context& context, const std::string& path, const Filter& filter,
          std::uint64_t& bytes_read);

}  // namespace stage
