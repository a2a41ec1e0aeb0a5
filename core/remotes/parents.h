#pragma once

#include "core/remotes/place.h"

namespace stage {

// Makes the absent folder `place`, and the absent folders above it. Throws Failure::kNotFound if a
// tier's own folder is among them.
void make_remote_folder(const RemotePlace& place);

// Throws Failure::kUsage if a folder above `place` is a pulled or promoted item.
void check_lies_in_no_version(Context& context, const RemotePlace& place);

}  // namespace stage
