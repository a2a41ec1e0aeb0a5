#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/commands/list.h"
#include "core/commands/verify.h"
#include "core/remotes/place.h"

namespace stage {

// `ls`: the items at or a few folders below `place`, judged by names and sizes.
std::vector<ListedItem> list_remote(Context& context, const RemotePlace& place);

// `verify`: fetches every byte of the item at `place`. With `repair`, sends what is missing or
// changed from `from` or from the item's source, wherever that has the manifest's hashes.
Verification verify_remote(Context& context, const RemotePlace& place, bool repair,
                           const std::optional<std::string>& from);

struct RemoteCheckpoint {
  RemotePlace place;
  Position position;
};

// A folder of copies of checkpoints. For any other place it is empty.
struct RemoteRun {
  std::vector<RemoteCheckpoint> checkpoints;  // The whole ones, the oldest first.
  bool has_damage = false;
};
RemoteRun remote_run(Context& context, const RemotePlace& place);

}  // namespace stage
