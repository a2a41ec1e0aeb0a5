#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/watch/follower.h"

namespace stage {

// The arguments of `stage watch`.
struct WatchRequest {
  std::string run;
  std::vector<std::string> command;  // Without a command, the watch ends at a signal.
  RetentionRules rules;  // If they drop anything, the run is tracked with them and `best`.
  BestRule best;
  bool deletes_at_once = false;  // Whether dropped copies skip the trash.
  std::string on_promote;        // A command for /bin/sh. It may be empty.
  WatchOptions options;
};

// How a watch ended.
struct WatchReport {
  std::string run;
  std::string path;          // The copy of the newest checkpoint. Empty if the last promote failed.
  std::uint64_t missed = 0;  // How many checkpoints went before they could be copied.
  int command_exit_code = 0;
  std::optional<Error> failure;  // Why the last promote failed, if it did.
};

// Promotes a run's checkpoints until the command ends, and then promotes the newest and the best
// checkpoint. Throws only before the command has started.
WatchReport watch(Context& context, const WatchRequest& request);

}  // namespace stage
