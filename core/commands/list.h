#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/items/item.h"

namespace stage {

// As far as names, sizes and stamps tell.
enum class ItemState : std::uint8_t {
  kComplete,
  kUnverified,  // Files were touched or moved since they were hashed.
  kEdited,      // Files were changed or added.
  kDamaged,     // Files are missing, or it cannot be read.
};

struct ListedItem {
  std::string path;
  ManifestHeader header;
  std::uint32_t owner = 0;
  ItemState state = ItemState::kDamaged;
  std::vector<std::string> copies;                // Other items with the same content.
  std::optional<std::chrono::seconds> time_left;  // Until the purge may take its oldest file.
};

// The items at or under `location`, or in all tiers, by path. Reads no payload.
std::vector<ListedItem> list_items(Context& context, const std::optional<std::string>& location);

}  // namespace stage
