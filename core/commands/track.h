#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/runs/tracked.h"

namespace stage {

struct TrackRequest {
  std::string path;
  RetentionRules rules;
  BestRule best;
  bool share = false;
  std::optional<Packing> packing;
};

// Puts a run, a folder of runs or any other data under a policy, in place of the one that it had.
// It need not exist yet. The next sweep applies the rules.
Tracked track(Context& context, const TrackRequest& request);

// Records that the resolved `run` belongs to the caller's present project, so that it is rescued
// into that one. A failure is a warning.
void join_project(Context& context, const std::string& run, bool is_watched = false);

// Returns the resolved path. Its data and its rescues stay.
std::string untrack(Context& context, const std::string& path);

}  // namespace stage
