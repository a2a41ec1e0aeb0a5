#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policies/checkpoints.h"

namespace stage {

// A checkpoint stays if any rule keeps it. Zero switches a rule off, and with none on, all stay.
struct RetentionRules {
  std::uint64_t last = 0;
  std::uint64_t best = 0;
  std::uint64_t every_steps = 0;
  // The newest of each of the last so many days, ISO weeks or months that have one, in UTC.
  std::uint64_t daily = 0;
  std::uint64_t weekly = 0;
  std::uint64_t monthly = 0;
  // Counted back from the newest checkpoint, so that a stalled run never ages out.
  std::uint64_t within_seconds = 0;
  // Of what the rules above keep, the oldest go until the run is no larger.
  std::uint64_t max_bytes = 0;

  bool operator==(const RetentionRules&) const = default;

  bool has_keep_rule() const;
  bool may_drop() const { return has_keep_rule() || max_bytes > 0; }
};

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
  std::optional<MetricMode> mode;  // Of the saves' metric, if that is known.
  std::string doubt;               // Why no rule can be applied; or empty.
  bool counts_progress = true;     // The saves' numbers are known to order them.
};

struct Verdict {
  bool keep = true;
  std::string reason;
  bool is_essential = false;    // The newest that resumes, or the best.
  bool is_abandoned = false;    // Not whole, long untouched, and followed by a complete save.
  bool lacks_evidence = false;  // It stays only because the numbers may not count progress.
};

// Why the rules cannot be applied, so that the whole run stays; or empty.
std::string doubt_about(const RunFacts& run, const RetentionRules& rules);

// One verdict for each of the run's saves, in their order.
std::vector<Verdict> judge(const RunFacts& run, const RetentionRules& rules, Time now);

}  // namespace stage
