#pragma once

#include <optional>
#include <string>

#include "core/transfer/transfer.h"

namespace stage {

struct PullRequest {
  std::string source;
  std::optional<std::string> to;
  std::optional<std::string> as;
  Filter filter;
  bool or_source = false;
  bool force = false;
  TransferOptions options;
};

// The resolved folder that the item goes in. Returns nothing if that is on a remote.
std::optional<std::string> pull_folder(Context& context, const PullRequest& request);

// Stages a model or a data set as an item, by default at fast:pretrained_models/NAME.
Outcome pull(Context& context, const PullRequest& request);

}  // namespace stage
