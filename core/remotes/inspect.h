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

// If `place` is a folder of copies of checkpoints: those, the oldest first, with their steps.
struct RemoteCheckpoint {
  RemotePlace place;
  Position position;
};
std::vector<RemoteCheckpoint> remote_checkpoints(Context& context, const RemotePlace& place);

}  // namespace stage
