#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/commands/list.h"
#include "core/items/tags.h"
#include "core/lifecycle/forecast.h"

namespace stage {

// What something is, where it came from, and what becomes of it.
struct Shown {
  std::string path;
  std::string kind;  // That of an item, or "checkpoint", "run" or "data"
  std::uint32_t owner = 0;
  std::optional<std::uint64_t> bytes;  // Set only for data.
  std::optional<ListedItem> item;
  std::optional<ListedRun> run;
  std::optional<ListedCheckpoint> checkpoint;  // For a run, its newest.
  // For a checkpoint that is no item, this is what a copy or a job's notes tell.
  std::optional<Lineage> lineage;
  std::vector<std::string> copies;
  std::vector<TagMove> tags;
  std::vector<std::string> holds;    // Its pins and leases, in words.
  std::vector<std::string> trained;  // The items whose jobs pulled it, or whose base model it is.
  Forecast next_sweep;
};

// Describes a local item, checkpoint, run, folder or file.
Shown show(Context& context, const std::string& location);

}  // namespace stage
