#pragma once

#include <string>
#include <vector>

namespace stage {

struct MissingPart {
  std::string path;
  // It belongs to weights or training state. If not, it is part of a data set, of which people
  // take a share on purpose.
  bool is_of_model = false;
};

// The files that the names of the others call for: "model-00002-of-00039.safetensors", a rank
// below "world_size_16", or a rank between 0 and the highest. A series is reported up to a bound.
std::vector<MissingPart> missing_parts(const std::vector<std::string>& paths);

}  // namespace stage
