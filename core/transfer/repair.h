#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/transfer/store.h"

namespace stage {

struct Repair {
  std::vector<std::string> repaired;  // In a dry run, the paths that would be repaired.
  Differences remaining;
};

// The damaged paths that a repair may replace. A folder where a file should be, or the reverse,
// could only be put right by deleting.
std::set<std::string> replaceable(StoredFolder& item, const Differences& damage);

// Replaces the missing and changed files of an item with files that have the manifest's hashes:
// from `from`, the item's source, or another item of the same name. A changed result or log is
// kept beside its replacement, and added files stay. `remote` is the item's store, or null if the
// item is local.
Repair repair(Context& context, const std::shared_ptr<Store>& remote, StoredFolder& item,
              const Differences& damage, const std::optional<std::string>& from);
Repair repair(Context& context, Item& item, const Differences& damage,
              const std::optional<std::string>& from);

// Replaces each shard among the `stored` paths of `item` by the files in it.
std::set<std::string> files_behind(StoredFolder& item, std::set<std::string> stored);

}  // namespace stage
