#pragma once

#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "policies/filter.h"

namespace stage {

struct SumsRequest {
  std::string location;
  Filter filter;
  bool sha256 = false;  // Use SHA-256 instead of XXH3-128.
};

struct FileSum {
  std::string path;  // From `Sums::folder`.
  std::string hex;
};

struct Sums {
  std::string folder;
  std::vector<FileSum> files;
};

// Reads each file of any tree, or a lone file, from storage and hashes it whole. Throws
// Failure::kDamaged for an item that is not as its manifest says.
Sums sums(Context& context, const SumsRequest& request);

}  // namespace stage
