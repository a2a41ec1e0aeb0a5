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
  // If it is sound: the least length of each data shard, by its number.
  std::vector<std::uint64_t> shard_sizes;
  std::vector<std::string> keys;  // Of the tensors, sorted.
};

BundleIndex read_bundle_index(const Bytes& bytes);

// What follows PREFIX in a shard's name, as in ".data-00000-of-00002".
std::string bundle_shard_suffix(std::size_t shard, std::size_t shards);

}  // namespace stage
