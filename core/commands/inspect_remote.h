#pragma once

#include <vector>

#include "core/commands/list.h"
#include "core/remotes/place.h"

namespace stage {

// `ls`: the items at or a few folders below `place`, judged by names and sizes.
std::vector<ListedItem> list_remote(Context& context, const RemotePlace& place);

struct RemoteCheckpoint {
  RemotePlace place;
  Position position;
};

// The copies of checkpoints in a remote folder. Any other place has none.
struct RemoteRun {
  std::vector<RemoteCheckpoint> checkpoints;  // The whole copies, the oldest first.
  bool has_damage = false;                    // Some copy is not as its manifest says.
};
RemoteRun remote_run(Context& context, const RemotePlace& place);

}  // namespace stage
