#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/watch/follower.h"

namespace stage {

struct WatchRequest {
  std::string run;
  std::vector<std::string> command;  // Without one, it ends at a signal.
  RetentionRules rules;              // If there are any, the run is tracked with these two.
  BestRule best;
  bool deletes_at_once = false;
  WatchOptions options;
};

struct WatchReport {
  std::string run;
  std::string path;  // Of the newest checkpoint's copy; empty if the last promote failed.
  std::uint64_t missed = 0;
  int command_exit_code = 0;
  std::optional<Error> failure;  // Of the last promote.
};

// Promotes a run's checkpoints until the command ends, and then its newest and best. Throws only
// before the command has started.
WatchReport watch(Context& context, const WatchRequest& request);

}  // namespace stage
