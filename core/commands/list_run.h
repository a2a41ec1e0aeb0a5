#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"

namespace stage {

struct ListedCheckpoint {
  std::string name;
  std::string path;
  std::optional<std::int64_t> step;
  Inspection inspection;
  std::optional<std::pair<std::string, double>> metric;
  std::uint64_t bytes = 0;
  std::optional<std::chrono::seconds> time_left;  // Until the purge may take its oldest file.
  std::vector<std::string> copies;                // The items that were promoted from this save.
  bool is_copy = false;                           // Only a copy is left of this checkpoint.
};

struct ListedRun {
  std::string path;
  std::vector<ListedCheckpoint> checkpoints;  // The oldest first.
};

// Lists the checkpoints of the run at the resolved `path`. Returns nothing unless the folder holds
// a trainer's checkpoints, or once held some that were promoted.
std::optional<ListedRun> list_run(Context& context, const std::string& path);

}  // namespace stage
