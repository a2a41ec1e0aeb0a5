#pragma once

#include "core/remotes/staging_folder.h"
#include "core/transfer/source.h"

namespace stage {

// Makes the tree of `staging folder` an item that has the source in the form `packing`, unless it
// is one.
void convert_into(Context& context, const SourceSpec& spec, Packing packing,
                  const StagingFolder& staging);

}  // namespace stage
