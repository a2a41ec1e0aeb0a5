#pragma once

#include "core/remotes/depot.h"
#include "core/transfer/source.h"

namespace stage {

// Makes the tree of `depot` an item that has the source in the form `packing`, unless it is one.
void convert_into(Context& context, const SourceSpec& spec, Packing packing, const Depot& depot);

}  // namespace stage
