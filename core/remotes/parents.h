#pragma once

#include "core/remotes/place.h"

namespace stage {

// Makes the folder `place`, which is absent, and those above it that are. A tier's own is never
// made.
void make_remote_folder(const RemotePlace& place);

// Throws Failure::kUsage if a folder above `place` is a pulled or promoted item.
void check_lies_in_no_fixed_item(Context& context, const RemotePlace& place);

}  // namespace stage
