#pragma once

#include <optional>
#include <vector>

#include "core/lifecycle/rescue.h"
#include "core/records/plan.h"

namespace stage {

struct SweepRequest {
  std::optional<double> scrub;  // The share of the items to verify, as for plan_scrub().
};

struct SweepReport {
  // What was done, or in a dry run would be, each with its line for people.
  Steps steps;
  std::vector<std::string> lines;
  std::vector<Unrescued> unrescued;  // The soonest first.
  std::vector<Error> problems;

  // What the command ends with, if not all is well.
  std::optional<Error> failure() const;
};

// Applies the policies to all that the user tracks, and looks after the tiers. It goes on past
// whatever fails, warning of it, and throws only on a request to stop.
SweepReport sweep(Context& context, const SweepRequest& request);

}  // namespace stage
