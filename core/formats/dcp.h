#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// The `.metadata` of a PyTorch distributed checkpoint.
struct DcpMetadata {
  ContainerCheck check;
  // If it is sound: each shard, as a tidy path from the same folder, and the least length it has.
  std::map<std::string, std::uint64_t> shards;
  std::vector<std::string> keys;  // Of the items, sorted, as in "optimizer.state.fc.weight.step".
};

DcpMetadata read_dcp_metadata(const Bytes& bytes);

}  // namespace stage
