#pragma once

#include <optional>
#include <string>

#include "core/runs/tracked.h"

namespace stage {

struct TrackRequest {
  std::string path;
  RetentionRules rules;
  BestRule best;
  bool share = false;
  std::optional<Packing> packing;
};

// Puts a run, a folder of runs or any other data under a policy, which replaces any earlier policy
// for that path. The path need not exist yet. The next sweep applies the rules.
Tracked track(Context& context, const TrackRequest& request);

// Records that the resolved `run` belongs to the caller's present project, so that it is rescued
// into that project's tiers. A failure is only a warning.
void join_project(Context& context, const std::string& run, bool is_watched = false);

// Stops tracking `path`, and returns its resolved form. Its data and its rescued copies stay.
std::string untrack(Context& context, const std::string& path);

}  // namespace stage
