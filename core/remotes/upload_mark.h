#pragma once

#include <string>
#include <vector>

#include "core/remotes/shipment.h"

namespace stage {

// On object storage an item is built in place, where anyone may put files beside it meanwhile. So
// the mark of an unfinished upload lists the files that it sends.

// `mark` is its path in `item`.
void send_mark(Context& context, const RemotePlace& item, const std::string& mark,
               Shipment& shipment);

// The payload of `folder` that no mark lists, and the manifests of inner items that `shipment` does
// not have. Requires: its own files are all marks.
std::vector<std::string> files_of_others(Context& context, const RemoteFolder& folder,
                                         Shipment& shipment);

}  // namespace stage
