#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/tiers/context.h"
#include "policies/best_run.h"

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
  bool is_final = false;  // It is the model that the trainer saved when it had finished.
};

struct ListedRun {
  std::string path;
  std::vector<ListedCheckpoint> checkpoints;  // The oldest first.
  RunScore best;
  bool is_mixed = false;  // The checkpoints come from several runs below `path`.

  // These sum up the checkpoints. The newest is the newest complete one, if there is any.
  const ListedCheckpoint& newest() const;
  std::uint64_t bytes() const;  // Of those that lie in the run's folder.
  std::size_t copies() const;
  std::optional<std::chrono::seconds> time_left() const;
};

enum class RunOrder : std::uint8_t { kName, kStep, kBest, kSize, kLeft };

struct ListedRuns {
  // Set if the folder holds a trainer's checkpoints, or once held some that were promoted.
  std::optional<ListedRun> itself;
  std::vector<ListedRun> below;  // The best, furthest, largest or most urgent comes first.
};

// Lists the run at the resolved `path`, and if an `order` is given, the runs below it.
ListedRuns list_runs(Context& context, const std::string& path, std::optional<RunOrder> order);

}  // namespace stage
