#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "policies/checkpoints.h"

namespace stage {

struct LatestRequest {
  std::string run;
  bool allow_none = false;
  bool loadable = false;  // Resumable or not.
  std::optional<Order> order;
};

struct Latest {
  std::string path;  // What the trainer's resume option takes.
  std::string save;  // The checkpoint's own path.
  std::string layout;
  std::optional<std::int64_t> step;
  bool resumable = false;
  bool is_copy = false;
};

// The newest complete, resumable checkpoint of a run, or its promoted copy where the purge or
// `promote --move` took it. With `allow_none`, nothing for a run that never finished a save.
std::optional<Latest> latest(Context& context, const LatestRequest& request);

}  // namespace stage
