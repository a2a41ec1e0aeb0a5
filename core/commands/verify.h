#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/items/item.h"

namespace stage {

struct VerifyRequest {
  std::string location;
  bool repair = false;
  std::optional<std::string> from;  // Another copy to repair from.
};

struct Repair {
  std::vector<std::string> repaired;  // In a dry run, those that would be fetched.
  Differences remaining;
};

struct Verification {
  std::string item;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  Repair state;
};

// Reads an item from storage and compares it with its manifest.
Verification verify(Context& context, const VerifyRequest& request);

// Replaces the missing and changed files of an item with files that have the manifest's hashes:
// from `from`, the item's source, or another item of the same name. Deletes nothing.
Repair repair(Context& context, Item& item, const Differences& damage,
              const std::optional<std::string>& from);

}  // namespace stage
