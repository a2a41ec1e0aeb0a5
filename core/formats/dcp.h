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
  // Each shard's tidy path from the metadata's folder, and its least length. Empty unless sound.
  std::map<std::string, std::uint64_t> shards;
  // The items' names, sorted, as in "optimizer.state.fc.weight.step".
  std::vector<std::string> keys;
};

DcpMetadata read_dcp_metadata(const Bytes& bytes);

}  // namespace stage
