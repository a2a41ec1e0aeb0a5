#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policies/checkpoints.h"

// Which of a run's checkpoints the rules of `stage track` keep.
namespace stage {

// A checkpoint stays if any rule keeps it. Zero switches a rule off, and with none on, all stay.
struct RetentionRules {
  std::uint64_t last = 0;
  std::uint64_t best = 0;
  std::uint64_t every_steps = 0;
  // These keep the newest checkpoint of the last N UTC days, ISO weeks or months that have one.
  std::uint64_t daily = 0;
  std::uint64_t weekly = 0;
  std::uint64_t monthly = 0;
  // Counted back from the newest checkpoint, so that a stalled run never ages out.
  std::uint64_t within_seconds = 0;
  // Of the checkpoints that the rules above keep, the oldest go until the run fits this size.
  std::uint64_t max_bytes = 0;

  bool operator==(const RetentionRules&) const = default;

  bool has_keep_rule() const;
  bool may_drop() const { return has_keep_rule() || max_bytes > 0; }
};

// What the rules need to know about one checkpoint.
struct SaveFacts {
  Position position;
  CheckpointState state = CheckpointState::kUnknown;
  bool resumable = false;
  Time last_change;
  std::uint64_t bytes = 0;
  std::optional<double> metric;
  std::string hold;  // Why it stays whatever the rules say, such as "pinned by ann"; or empty.
};

struct RunFacts {
  std::vector<SaveFacts> saves;
  std::optional<Order> order;      // If the user has chosen one.
  std::optional<MetricMode> mode;  // The direction of the metric, if it is known.
  std::string doubt;               // Why no rule can be applied; or empty.
  bool counts_progress = true;     // The checkpoints' numbers are known to order them.
};

struct Verdict {
  bool keep = true;
  std::string reason;
  bool is_essential = false;    // It is the newest that can be resumed, or the best.
  bool is_abandoned = false;    // It is not whole, long untouched, and followed by a complete one.
  bool lacks_evidence = false;  // It stays only because the numbers may not count progress.
};

// Why the rules cannot be applied, so that the whole run stays; or empty.
std::string doubt_about(const RunFacts& run, const RetentionRules& rules);

// Returns one verdict for each of the run's checkpoints, in the same order.
std::vector<Verdict> judge(const RunFacts& run, const RetentionRules& rules, Time now);

}  // namespace stage
