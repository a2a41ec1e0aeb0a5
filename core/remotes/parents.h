#pragma once

#include "core/remotes/place.h"

namespace stage {

// Makes the folder `place`, which is absent, and those above it that are. A tier's own is never
// made.
void make_remote_folder(const RemotePlace& place);

}  // namespace stage
