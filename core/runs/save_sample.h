#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/view.h"

namespace stage {

// These functions recognize a save by its content, with a few small reads. They tell which run a
// save belongs to, and are no proof of a copy.

struct Sample {
  std::uint64_t hash = 0;  // 0 if there is no file to read.
  Time written;  // The latest mtime of the sampled files. Unlike a folder's, the purge leaves it.
};

// Hashes parts of the largest tensor files at or under `members`. Their names and times do not
// count.
Sample sample_of(const View& view, const std::vector<std::string>& members);
Sample sample_of(const View& view, const FoundCheckpoint& save);

// A row with a loss from the log that the Trainer keeps in each checkpoint. A run that resumes
// repeats it in all later ones.
struct LogRow {
  std::int64_t step = 0;
  std::uint64_t hash = 0;

  bool operator==(const LogRow&) const = default;
};

// The first and last rows of a save's log. A run that is rolled back still has the same first row.
struct LogEnds {
  LogRow first;
  LogRow last;

  bool operator==(const LogEnds&) const = default;
};

std::optional<LogEnds> log_ends(const View& view, const std::string& save);

// Whether the save's log has `row` and goes on after it. Returns nothing if the log does not cover
// that step, or ends with that row.
std::optional<bool> has_log_row(const View& view, const std::string& save, const LogRow& row);

}  // namespace stage
