#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/commands/list_run.h"
#include "core/items/item.h"

namespace stage {

// As far as names, sizes and stamps tell.
enum class ItemState : std::uint8_t {
  kComplete,
  kUnverified,  // Files were touched or moved since they were hashed.
  kEdited,      // Files were changed or added.
  kDamaged,     // Files are missing, it cannot be read, or its source was not whole.
};

struct ListedItem {
  std::string path;
  ManifestHeader header;
  std::uint32_t owner = 0;
  ItemState state = ItemState::kDamaged;
  bool is_recorded = true;                        // If not, no policy deletes it.
  std::vector<std::string> copies;                // Other items with the same content.
  std::optional<std::chrono::seconds> time_left;  // Until the purge may take its oldest file.
};

struct Inventory {
  std::vector<ListedItem> items;  // By path.
  std::optional<ListedRun> run;
};

// The items at or under `location`, or in all tiers; and its checkpoints, if it is a run. Reads no
// payload.
Inventory list(Context& context, const std::optional<std::string>& location);

}  // namespace stage
