#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/commands/list_run.h"
#include "core/items/item.h"

namespace stage {

// The state of an item, as far as names, sizes and stamps tell.
enum class ItemState : std::uint8_t {
  kComplete,
  kUnverified,  // Files were touched or moved since they were hashed.
  kEdited,      // Files were changed or added.
  kDamaged,     // Files are missing or unreadable, or the source was damaged.
};

std::string_view to_string(ItemState state);

struct ListedItem {
  std::string path;
  ManifestHeader header;
  std::uint32_t owner = 0;
  ItemState state = ItemState::kDamaged;
  bool is_recorded = true;                        // No policy deletes an unrecorded item.
  std::vector<std::string> copies;                // Other items with the same content.
  std::optional<std::chrono::seconds> time_left;  // Until its tier's purge or end may take a file.
};

struct ListResult {
  std::vector<ListedItem> items;  // Sorted by path.
  std::optional<ListedRun> run;
  std::vector<ListedRun> runs;  // Set for a folder of runs.
};

// Lists the items at or below `location`, or those in all tiers. If `location` is a run, also lists
// its checkpoints, and if it is a folder of runs, those. Reads no payload.
ListResult list(Context& context, const std::optional<std::string>& location,
                RunOrder order = RunOrder::kName);

}  // namespace stage
