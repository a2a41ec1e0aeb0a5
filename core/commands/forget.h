#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

struct ForgetResult {
  std::string run;
  std::vector<std::string> copies;  // The old run's copies, which stay.
};

// Treats the folder `run` as a new run from now on, without copies, a remembered order or a
// history.
ForgetResult forget(Context& context, const std::string& run);

}  // namespace stage
