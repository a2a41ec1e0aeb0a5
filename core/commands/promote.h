#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/transfer/transfer.h"

namespace stage {

struct PromoteRequest {
  std::string source;
  std::vector<std::string> to;  // By default, work.
  std::optional<std::string> as;
  Filter filter;
  bool force = false;
  TransferOptions options;
};

// Saves a checkpoint as an item, by default at work:checkpoints/RUN/CHECKPOINT. Returns an outcome
// for each destination.
std::vector<Outcome> promote(Context& context, const PromoteRequest& request);

}  // namespace stage
