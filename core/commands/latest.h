#pragma once

#include <optional>
#include <string>

#include "core/runs/best.h"
#include "core/tiers/context.h"
#include "policies/checkpoints.h"

namespace stage {

struct LatestRequest {
  std::string run;
  bool allow_none = false;
  bool loadable = false;  // Accept a checkpoint whose weights load, even if it cannot be resumed.
  std::optional<Order> order;
  // At most one of these chooses another checkpoint than the newest.
  std::optional<BestRule> best;
  std::optional<std::int64_t> step;
};

struct Latest {
  std::string path;  // The path to pass to the trainer's resume option.
  std::string save;  // The checkpoint's own path.
  std::string layout;
  std::optional<std::int64_t> step;
  bool resumable = false;
  bool is_copy = false;
};

// Returns the newest complete, resumable checkpoint of a run, or its promoted copy if the purge or
// `promote --move` took it. With `allow_none`, returns nothing for a run that never finished a
// save.
std::optional<Latest> latest(Context& context, const LatestRequest& request);

}  // namespace stage
