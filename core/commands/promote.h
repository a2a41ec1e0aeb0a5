#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/export/export.h"
#include "core/runs/best.h"
#include "core/transfer/transfer.h"

namespace stage {

struct PromoteRequest {
  std::string source;
  std::vector<std::string> to;  // By default, work.
  std::optional<std::string> as;
  std::vector<std::string> tags;  // For the first copy in a shared tier.

  // At most one of these chooses among the checkpoints of a run. The default is the newest complete
  // one.
  std::optional<BestRule> best;
  std::optional<std::int64_t> step;
  bool all = false;
  std::optional<Order> order;

  Filter filter;
  bool weights_only = false;
  std::optional<ExportOptions> safetensors;  // If set, only the model is saved, as an export.
  bool move = false;
  bool force = false;
  TransferOptions options;
};

// Saves checkpoints as items, by default at work:checkpoints/RUN/CHECKPOINT. A source in which no
// layout finds a checkpoint is saved whole. Returns an outcome for each checkpoint and destination.
std::vector<Outcome> promote(Context& context, const PromoteRequest& request);

}  // namespace stage
