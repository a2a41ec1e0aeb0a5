#pragma once

#include <optional>
#include <string>

#include "core/transfer/transfer.h"

namespace stage {

struct PullRequest {
  std::string source;             // A location, as the user typed it.
  std::optional<std::string> to;  // The tier or folder to put the item in.
  std::optional<std::string> as;  // The item's name.
  Filter filter;
  bool or_source = false;  // If there is no room for a copy, return the source's path.
  bool force = false;      // Take a source that is not whole.
  TransferOptions options;
};

// The resolved folder that the item goes in. Returns nothing if that is on a remote.
std::optional<std::string> pull_folder(Context& context, const PullRequest& request);

// Stages a model or a data set as an item, by default at fast:pretrained_models/NAME. A local item
// is also leased, so that it is not evicted while a job uses it.
Outcome pull(Context& context, const PullRequest& request);

}  // namespace stage
