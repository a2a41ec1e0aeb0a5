#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// The PREFIX.index of a TensorFlow checkpoint.
struct BundleIndex {
  ContainerCheck check;
  // The least length of each data shard, by its number. Empty unless the index is sound.
  std::vector<std::uint64_t> shard_sizes;
  std::vector<std::string> keys;  // The tensors' names, sorted.
};

BundleIndex read_bundle_index(const Bytes& bytes);

// What follows PREFIX in a shard's name, as in ".data-00000-of-00002".
std::string bundle_shard_suffix(std::size_t shard, std::size_t shards);

}  // namespace stage
