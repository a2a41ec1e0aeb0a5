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
  // The steps that were done, or in a dry run would be, and the lines that describe them.
  Steps steps;
  std::vector<std::string> lines;
  std::vector<Unrescued> unrescued;  // The soonest first.
  std::vector<Error> problems;

  // Returns the error that the command ends with, if anything went wrong.
  std::optional<Error> failure() const;
};

// Applies the policies to everything that the user tracks, and tidies the tiers. Failures are
// collected in the report, and the sweep goes on. It throws only on a request to stop.
SweepReport sweep(Context& context, const SweepRequest& request);

}  // namespace stage
