#pragma once

#include <string>

#include "core/transfer/transfer.h"

namespace stage {

struct CopyRequest {
  std::string source;
  std::string destination;  // The copy's own name.
  Filter filter;
  bool update = false;
  bool force = false;
  TransferOptions options;
};

// Copies a file or a tree. A tree becomes an item that may be edited and updated.
Outcome copy(Context& context, const CopyRequest& request);

}  // namespace stage
