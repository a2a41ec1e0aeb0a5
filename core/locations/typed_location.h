#pragma once

#include <string>

#include "core/tiers/context.h"

namespace stage {

// How a command uses a location that the user typed.
struct LocationUse {
  bool may_be_root = false;      // "/" or a bare "TIER:" does no harm here.
  bool is_to_flag = false;       // The location is the value of --to.
  bool may_be_tier = false;      // A tier's bare name is accepted here.
  bool is_on_this_host = false;  // The command is not sent elsewhere with --via.
};

// Returns `location` with "~" expanded and "hf:" in lower case. Throws Failure::kUsage if an unset
// shell variable may have left it, as with "work:" or "/", or if it can be read in two ways.
std::string normalize_location(Context& context, const std::string& location,
                               const LocationUse& use);

}  // namespace stage
