#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stage {

struct MissingPart {
  std::string path;
  // The file belongs to weights or training state. If not, it belongs to a data set, of which
  // people often take only a part on purpose.
  bool is_of_model = false;
};

// Finds the gaps in numbered series among `paths`: a shard such as "model-00002-of-00039", a rank
// below "world_size_16", or a rank between 0 and the highest. Only so many gaps are reported.
std::vector<MissingPart> missing_parts(const std::vector<std::string>& paths);
bool may_be_numbered_part(std::string_view path);  // missing_parts() passes over all others.

}  // namespace stage
